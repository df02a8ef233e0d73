//! Answering reads. Nothing here changes a task.

mod agent_capacity;
mod board;
mod brief;
mod cleanup_preview;
mod diff;
mod new_task_options;
mod overlapping_changes;
mod schedules;
mod tasks;
mod trace;
mod usage_report;

use std::sync::Arc;

use inspan_core::event::Event;
use inspan_core::import::Artifact;
use inspan_core::{Task, TaskId, UserError, World};
use inspan_protocol::api::StepPrompt;

pub(crate) use self::board::open_asks;
use self::new_task_options::RepoScanner;
pub(crate) use self::tasks::inbox;
use crate::live_config::LiveConfig;
use crate::pools::Pools;
use crate::preview_processes::Previews;
use crate::sandbox::TaskSandboxFactory;
use crate::state_reader::StateReader;
use crate::step_prompts;
use crate::task_env_and_attachments::TaskEnvAndAttachments;
use crate::trace::LastExportError;

#[derive(Clone)]
pub(crate) struct Queries {
    state: StateReader,
    config: LiveConfig,
    files: TaskEnvAndAttachments,
    sandboxes: TaskSandboxFactory,
    pools: Pools,
    export: LastExportError,
    scanner: Arc<RepoScanner>,
    previews: Previews,
}

impl Queries {
    pub(crate) fn new(
        state: StateReader,
        config: LiveConfig,
        files: TaskEnvAndAttachments,
        sandboxes: TaskSandboxFactory,
        pools: Pools,
        export: LastExportError,
    ) -> Self {
        Self {
            state,
            config,
            files,
            sandboxes,
            pools,
            export,
            scanner: Arc::default(),
            previews: Previews::default(),
        }
    }

    pub(crate) fn previews(&self) -> &Previews {
        &self.previews
    }

    pub(crate) fn world(&self) -> Arc<World> {
        self.state.world()
    }

    pub(crate) fn task(&self, id: TaskId) -> Result<Arc<Task>, UserError> {
        self.state.task(id)
    }

    pub(crate) fn timeline(&self, id: TaskId) -> Result<Vec<Event>, UserError> {
        self.task(id)?;
        self.state.read(|store| store.last_events(id))
    }

    pub(crate) fn artifacts(&self, id: TaskId) -> Result<Vec<Artifact>, UserError> {
        self.task(id)?;
        self.state.read(|store| store.artifacts(id))
    }

    pub(crate) fn step_prompt(&self, id: TaskId, step: String) -> Result<StepPrompt, UserError> {
        let task = self.task(id)?;
        let prompt =
            step_prompts::preview(&self.world(), &self.sandboxes.git(&task)?, &task, &step)?;
        Ok(StepPrompt { prompt, step })
    }
}
