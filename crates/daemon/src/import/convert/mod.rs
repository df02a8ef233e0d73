//! Converting another tool's entries into tasks and schedules, under this home's config.

mod repos_and_worktrees;
mod settings;

use std::path::PathBuf;

use inspan_config::Config;
use inspan_core::import::{Artifact, ImportBatch, ImportCounts, ImportRecord, ImportedTask};
use inspan_core::schedule::{CronRule, Schedule};
use inspan_core::spec::{NewTask, TaskOrigin, TaskSpec};
use inspan_core::{Environment, RandomId, UserError, input_limits, text};
use inspan_import::ImportEntry;
use inspan_sys::random_token;
use jiff::Timestamp;

use self::settings::SettingsAndFlow;
use super::find_work::RepoCache;
use crate::cron::first_firing;
use crate::intake::paused_schedule;
use crate::task_env_and_attachments::TaskEnvAndAttachments;

/// Converts the entries of one import, and collects the warnings.
pub(super) struct ImportConverter<'a> {
    files: &'a TaskEnvAndAttachments,
    config: &'a Config,
    environment: &'a Environment,
    repos: RepoCache<'a>,
    taken_ports: Vec<u16>,
    /// A dry run writes no file.
    is_dry: bool,
    /// Each key is a spec without the fields that do not affect its settings.
    settings_cache: Vec<(TaskSpec, SettingsAndFlow)>,
    warnings: Vec<String>,
    /// The tokens under which files have been written.
    pub(super) tokens: Vec<RandomId>,
}

impl<'a> ImportConverter<'a> {
    pub(super) fn new(
        files: &'a TaskEnvAndAttachments,
        config: &'a Config,
        environment: &'a Environment,
        repos: RepoCache<'a>,
        taken_ports: Vec<u16>,
        is_dry: bool,
    ) -> Self {
        Self {
            files,
            config,
            environment,
            repos,
            taken_ports,
            is_dry,
            settings_cache: Vec::new(),
            warnings: Vec::new(),
            tokens: Vec::new(),
        }
    }

    pub(super) fn convert(
        &mut self,
        mut import: ImportRecord,
        entries: Vec<ImportEntry>,
    ) -> Result<ImportBatch, UserError> {
        for entry in &entries {
            self.repos.record(entry);
        }
        // An unfinished task has the first claim on a branch that a finished one had too.
        let mut entries: Vec<_> = entries.into_iter().enumerate().collect();
        entries.sort_by_key(|(_, entry)| entry.history.stage.is_final());
        let mut tasks = Vec::new();
        let mut schedules = Vec::new();
        for (position, entry) in entries {
            let name = text::subject(&entry.provenance.id);
            let rule = self.rule(&entry);
            let task = self.task(entry).map_err(|error| error.at(&name))?;
            match rule {
                Some(rule) => schedules.push(schedule(rule, task)),
                None => tasks.push((position, task)),
            }
        }
        tasks.sort_by_key(|(position, _)| *position);
        let imported_tasks: Vec<ImportedTask> = tasks.into_iter().map(|(_, task)| task).collect();

        let is_inside = |ImportedTask { task, workspace, .. }: &ImportedTask| {
            let trees = workspace.iter().flat_map(|workspace| &workspace.trees);
            let repos = task.spec.repos.iter().map(|source| &source.path);
            let mut paths = repos.chain(trees.map(|tree| &tree.worktree));
            paths.any(|path| path.starts_with(&import.source) && path.exists())
        };
        if imported_tasks.iter().any(is_inside) {
            let source = import.source.display();
            self.warn(format!("keep {source}: tasks have their worktrees or repositories there"));
        }
        import.counts =
            ImportCounts::of(imported_tasks.iter().map(|task| &task.history), schedules.len());
        import.warnings.append(&mut self.warnings);
        Ok(ImportBatch { import, imported_tasks, schedules })
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Warns about one entry, unless it is finished and the warning no longer matters.
    fn warn_about(&mut self, entry: &ImportEntry, warning: impl std::fmt::Display) {
        if !entry.history.stage.is_final() {
            self.warn(format!("`{}`: {warning}", text::subject(&entry.title)));
        }
    }

    fn rule(&mut self, entry: &ImportEntry) -> Option<CronRule> {
        let rule = CronRule { cron: entry.cron.clone()?, zone: None };
        if let Err(error) = first_firing(&rule) {
            self.warn_about(entry, format!("{error}, so it is a draft"));
            return None;
        }
        Some(rule)
    }

    fn task(&mut self, mut entry: ImportEntry) -> Result<ImportedTask, UserError> {
        let token = random_token();
        let environment = random_token();
        let is_final = entry.history.stage.is_final();
        if !is_final && !self.is_dry {
            self.tokens.push(token.clone());
            self.files.save_environment(&token, &environment, self.environment)?;
        }
        apply_limits(&mut entry);
        let repos = self.sources(&entry)?;
        for (recorded, source) in entry.places.iter().zip(&repos) {
            if let Some(warning) = self.repos.base_warning(recorded, source) {
                self.warn_about(&entry, warning);
            }
        }
        let agent = entry.agent.as_ref().and_then(|name| self.config.policy.agents.get(name));
        if agent.is_none_or(|agent| !agent.can_resume()) {
            entry.history.conversation = None;
        }
        let workspace = self.workspace(&mut entry, &repos, &token)?;
        let spec = TaskSpec {
            flags: self.flags(&entry, &repos),
            attachments: self.attachments(&entry, &token),
            origin: if workspace.is_some() {
                TaskOrigin::ImportedWorkspace
            } else {
                TaskOrigin::Prompt
            },
            repos,
            prompt: entry.prompt,
            title: entry.title,
            branch: entry.branch,
            labels: entry.labels,
            criteria: entry.criteria,
            not_before: entry.not_before,
            imported: Some(Box::new(entry.provenance)),
            ..TaskSpec::default()
        };
        let (settings, flow) = self.settings(&spec)?;
        let task = NewTask { spec, settings, flow, token, environment, paused: true };
        Ok(ImportedTask { task, workspace, history: entry.history })
    }

    fn attachments(&mut self, entry: &ImportEntry, token: &RandomId) -> Vec<PathBuf> {
        if self.is_dry || entry.history.stage.is_final() {
            return Vec::new();
        }
        self.files.attach(token, &entry.attachments).unwrap_or_else(|error| {
            self.warn_about(entry, format!("{error}, so it has no attachments"));
            Vec::new()
        })
    }
}

/// Cuts an entry down to inspan's limits, and drops any value that a CLI could take for an option.
fn apply_limits(entry: &mut ImportEntry) {
    let history = &mut entry.history;
    if entry.prompt.len() > input_limits::TEXT_BYTES {
        let content = entry.prompt.clone();
        history.artifacts.push(Artifact { kind: "prompt".into(), author: None, at: None, content });
        entry.prompt = text::head(&entry.prompt, input_limits::TEXT_BYTES - 4);
    }
    entry.title = text::one_line(&entry.title).chars().take(input_limits::TITLE_CHARS).collect();
    history.summary =
        history.summary.take().map(|summary| text::head(&summary, input_limits::ANSWER_BYTES));
    history.notes = text::head(&history.notes, input_limits::NOTES_BYTES - 4);
    let is_unsafe = |word: &mut String| word.starts_with('-') || word.contains(char::is_control);
    entry.model.take_if(is_unsafe);
    history.conversation.take_if(is_unsafe);
    entry.provenance.artifacts = history.artifacts.len();
}

fn schedule(rule: CronRule, ImportedTask { mut task, history, .. }: ImportedTask) -> Schedule {
    task.spec.imported = None;
    task.spec.not_before = None;
    let created_at = history.created_at.unwrap_or_else(Timestamp::now);
    Schedule { created_at, ..paused_schedule(rule, task) }
}
