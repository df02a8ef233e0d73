//! The kinds of task that can be added.

use inspan_core::landing::LandMethod;
use inspan_core::planner_input::{BatchAddItem, Command};
use inspan_core::spec::{TaskOrigin, TaskRepo, TaskSpec};
use inspan_core::trace::Actor;
use inspan_core::{RandomId, Task, TaskId, UserError, text};
use inspan_protocol::api::{LeadRequest, TaskRequest};
use inspan_protocol::import::{BatchEntry, BatchRequest};

use super::{Intake, PreparedCommand};

impl Intake {
    pub(crate) fn add(
        &self,
        who: Actor,
        token: &RandomId,
        request: TaskRequest,
    ) -> Result<PreparedCommand, UserError> {
        if who != Actor::Person && request.follow_up.is_some() {
            return Err(UserError::forbidden(
                "only a person may add a follow-up",
                "leave that out",
            ));
        }
        match who {
            Actor::Assistant => self.add_for_assistant(token, request),
            Actor::Run { task, run: Some(run) } => {
                let command = self.add_child(token, &*self.state.task(task)?, run, request)?;
                Ok(PreparedCommand { command, warnings: Vec::new() })
            }
            _ => self.add_from(token, TaskSpec::default(), request),
        }
    }

    /// `start` is the spec that the request adds to.
    pub(crate) fn add_from(
        &self,
        token: &RandomId,
        start: TaskSpec,
        request: TaskRequest,
    ) -> Result<PreparedCommand, UserError> {
        let (task, warnings) = self.new_task(token, start, request)?;
        Ok(PreparedCommand { command: Command::Add(Box::new(task)), warnings })
    }

    pub(crate) fn add_lead(
        &self,
        token: &RandomId,
        LeadRequest { task, answers_permissions }: LeadRequest,
    ) -> Result<PreparedCommand, UserError> {
        let start =
            TaskSpec { origin: TaskOrigin::Lead { answers_permissions }, ..TaskSpec::default() };
        self.add_from(token, start, task)
    }

    pub(crate) fn add_chat(
        &self,
        token: &RandomId,
        mut request: TaskRequest,
    ) -> Result<PreparedCommand, UserError> {
        let origin = TaskOrigin::Chat { has_prompt: request.prompt.is_some() };
        request.prompt.get_or_insert_with(|| "Chat".to_owned());
        request.flags.auto_land.get_or_insert(false);
        self.add_from(token, TaskSpec { origin, ..TaskSpec::default() }, request)
    }

    pub(crate) fn add_revert(
        &self,
        token: &RandomId,
        id: TaskId,
        request: TaskRequest,
    ) -> Result<PreparedCommand, UserError> {
        let start = revert_spec(&*self.state.task(id)?)?;
        self.add_from(token, start, TaskRequest { repos: Vec::new(), ..request })
    }

    /// `tokens` has one for each task.
    pub(crate) fn add_batch(
        &self,
        tokens: &[RandomId],
        BatchRequest { tasks, environment }: BatchRequest,
    ) -> Result<PreparedCommand, UserError> {
        let shared = self.git_for(environment);
        let mut items = Vec::new();
        let mut warnings = Vec::new();
        for (BatchEntry { mut task, after, place }, token) in tasks.into_iter().zip(tokens) {
            let place = place.unwrap_or_else(|| format!("entry {}", items.len()));
            if after.iter().any(|earlier| *earlier >= items.len()) {
                let message = "an entry can only wait for an earlier entry";
                return Err(UserError::bad_input(message, "put that one first").at(&place));
            }
            let own = task.environment.take().map(|own| self.git_for(Some(own)));
            let (task, more) = self
                .new_task_with(own.as_ref().unwrap_or(&shared), token, TaskSpec::default(), task)
                .map_err(|error| error.at(&place))?;
            for warning in more {
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
            items.push(BatchAddItem { task, after, place });
        }
        Ok(PreparedCommand { command: Command::Batch(items), warnings })
    }

    /// An assistant cannot turn the sandbox off, or skip an approval by naming a flow that has none.
    fn add_for_assistant(
        &self,
        token: &RandomId,
        request: TaskRequest,
    ) -> Result<PreparedCommand, UserError> {
        if request.flags.sandbox == Some(false) {
            return Err(UserError::forbidden(
                "only a person may turn the sandbox off",
                "leave that out",
            ));
        }
        let names_flow = request.flow.is_some() || request.flags.flow.is_some();
        let (task, warnings) = self.new_task(token, TaskSpec::default(), request)?;
        if names_flow && task.flow.lands() && task.flow.waives_approval() {
            let name = &task.flow.name;
            return Err(UserError::forbidden(
                format!(
                    "the flow `{name}` lands without an approval, so only a person may name it"
                ),
                "leave the flow out",
            ));
        }
        Ok(PreparedCommand { command: Command::Add(Box::new(task)), warnings })
    }
}

/// The start of a spec that undoes what `task` landed, under the same check.
fn revert_spec(task: &Task) -> Result<TaskSpec, UserError> {
    let id = task.id;
    if !task.has_landed() {
        return Err(UserError::conflict(
            format!("task {id} has landed nothing: its state is {}", task.status.state),
            "only a landing can be reverted",
        ));
    }
    let landings = task.trees().map(|tree| tree.landed.clone()).collect();
    let commits: Vec<&str> =
        task.trees().filter_map(|tree| Some(tree.landed_commit()?.as_str())).collect();
    let title = format!("Revert \"{}\"", text::subject(&task.spec.title));
    let mut flags = task.spec.flags.clone();
    flags.auto_land = None;
    flags.flow = None;
    flags.reviewer = None;
    flags.merge = None;
    flags.land =
        task.spec.repos.iter().any(|source| source.remote.is_some()).then_some(LandMethod::Pr);
    flags.agent = Some(task.settings.agent.clone());
    let on_trunk = |source: &TaskRepo| TaskRepo {
        base: source.trunk().to_owned(),
        trunk: None,
        ..source.clone()
    };
    Ok(TaskSpec {
        prompt: format!("{title}\n\nUndo what task {id} landed as {}.", commits.join(", ")),
        title,
        repos: task.spec.repos.iter().map(on_trunk).collect(),
        flags,
        origin: TaskOrigin::Revert { task: id, landings },
        ..TaskSpec::default()
    })
}
