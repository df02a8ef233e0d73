//! Making tasks and schedules of another tool's entries, under this home's config.

mod place;
mod terms;

use std::path::PathBuf;
use std::sync::Arc;

use inspan_config::Config;
use inspan_core::{
    Arrival, Artifact, Environment, Import, ImportCounts, NewTask, Order, Origin, Refusal, Rule,
    Schedule, Shipment, Token, limits, text,
};
use inspan_import::Entry;
use inspan_sys::random_token;
use jiff::Timestamp;

use self::terms::Terms;
use super::repos::Repos;
use crate::schedules::{first_firing, paused_schedule};
use crate::state::Daemon;

/// Carries one import's entries over, and gathers the warnings on the way.
pub(super) struct Porter<'a> {
    daemon: &'a Daemon,
    config: Arc<Config>,
    environment: Environment,
    /// If so, it writes no file.
    is_dry: bool,
    repos: Repos<'a>,
    /// For the orders seen so far, with all left out that makes no difference.
    terms: Vec<(Order, Terms)>,
    ports: Vec<u16>,
    warnings: Vec<String>,
    /// Those under which it has written files.
    pub(super) tokens: Vec<Token>,
}

impl<'a> Porter<'a> {
    pub(super) fn new(
        daemon: &'a Daemon,
        environment: Environment,
        is_dry: bool,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            config: daemon.config.faultless()?,
            repos: Repos::new(daemon, environment.clone())?,
            terms: Vec::new(),
            ports: daemon.taken_ports(),
            warnings: Vec::new(),
            tokens: Vec::new(),
            daemon,
            environment,
            is_dry,
        })
    }

    pub(super) fn carry(
        &mut self,
        mut import: Import,
        entries: Vec<Entry>,
    ) -> Result<Shipment, Refusal> {
        entries.iter().for_each(|entry| self.repos.expect(entry));
        // An unfinished task has the first claim on a branch that a finished one had too.
        let mut entries: Vec<_> = entries.into_iter().enumerate().collect();
        entries.sort_by_key(|(_, entry)| entry.history.stage.is_final());
        let (mut arrivals, mut schedules) = (Vec::new(), Vec::new());
        for (place, entry) in entries {
            let (name, rule) = (text::subject(&entry.provenance.id), self.rule(&entry));
            let arrival = self.arrival(entry).map_err(|refusal| refusal.at(&name))?;
            match rule {
                Some(rule) => schedules.push(schedule(rule, arrival)),
                None => arrivals.push((place, arrival)),
            }
        }
        arrivals.sort_by_key(|(place, _)| *place);
        let arrivals: Vec<Arrival> = arrivals.into_iter().map(|(_, arrival)| arrival).collect();

        let is_inside = |it: &Arrival| {
            let worktrees = it.workspace.iter().flat_map(|it| &it.trees).map(|it| &it.worktree);
            let mut paths = it.task.order.repos.iter().map(|it| &it.path).chain(worktrees);
            paths.any(|path| path.starts_with(&import.source) && path.exists())
        };
        if arrivals.iter().any(is_inside) {
            let source = import.source.display();
            self.warn(format!("keep {source}: tasks have their worktrees or repositories there"));
        }
        import.counts = ImportCounts::of(arrivals.iter().map(|it| &it.history), schedules.len());
        import.warnings.append(&mut self.warnings);
        Ok(Shipment { import, arrivals, schedules })
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Says something of one entry, unless that is finished and so past caring.
    fn warn_of(&mut self, entry: &Entry, warning: impl std::fmt::Display) {
        if !entry.history.stage.is_final() {
            self.warn(format!("`{}`: {warning}", text::subject(&entry.title)));
        }
    }

    fn rule(&mut self, entry: &Entry) -> Option<Rule> {
        let rule = Rule { cron: entry.cron.clone()?, zone: None };
        if let Err(fault) = first_firing(&rule) {
            self.warn_of(entry, format!("{fault}, so it is a draft"));
            return None;
        }
        Some(rule)
    }

    fn arrival(&mut self, mut entry: Entry) -> Result<Arrival, Refusal> {
        let (token, environment) = (random_token(), random_token());
        let is_final = entry.history.stage.is_final();
        if !is_final && !self.is_dry {
            self.tokens.push(token.clone());
            self.daemon.keep_environment(&token, &environment, &self.environment)?;
        }
        fit(&mut entry);
        let repos = self.sources(&entry)?;
        let doubts =
            entry.places.iter().zip(&repos).filter_map(|(it, source)| self.repos.doubt(it, source));
        for doubt in doubts.collect::<Vec<_>>() {
            self.warn_of(&entry, doubt);
        }
        let agent = entry.agent.as_ref().and_then(|name| self.config.policy.agents.get(name));
        entry.history.conversation.take_if(|_| agent.is_none_or(|agent| !agent.converses()));
        let workspace = self.workspace(&mut entry, &repos, &token)?;
        let order = Order {
            flags: self.flags(&entry, &repos),
            attachments: self.attachments(&entry, &token),
            origin: if workspace.is_some() { Origin::ImportedWorkspace } else { Origin::Prompt },
            repos,
            prompt: entry.prompt,
            title: entry.title,
            branch: entry.branch,
            labels: entry.labels,
            criteria: entry.criteria,
            not_before: entry.not_before,
            imported: Some(entry.provenance),
            ..Order::default()
        };
        let (settings, flow) = self.terms(&order)?;
        let task = NewTask { order, settings, flow, token, environment, paused: true };
        Ok(Arrival { task, workspace, history: entry.history })
    }

    fn attachments(&mut self, entry: &Entry, token: &Token) -> Vec<PathBuf> {
        if self.is_dry || entry.history.stage.is_final() {
            return Vec::new();
        }
        self.daemon.attach(token, &entry.attachments).unwrap_or_else(|refusal| {
            self.warn_of(entry, format!("{refusal}, so it has no attachments"));
            Vec::new()
        })
    }
}

/// Holds an entry to inspan's limits, and keeps what could pass for an option out of a command line.
fn fit(entry: &mut Entry) {
    let history = &mut entry.history;
    if entry.prompt.len() > limits::TEXT_BYTES {
        let content = entry.prompt.clone();
        history.artifacts.push(Artifact { kind: "prompt".into(), author: None, at: None, content });
        entry.prompt = text::head(&entry.prompt, limits::TEXT_BYTES - 4);
    }
    entry.title = text::one_line(&entry.title).chars().take(limits::TITLE_CHARS).collect();
    history.summary = history.summary.take().map(|it| text::head(&it, limits::ANSWER_BYTES));
    history.notes = text::head(&history.notes, limits::NOTES_BYTES - 4);
    let is_unsafe = |word: &mut String| word.starts_with('-') || word.contains(char::is_control);
    entry.model.take_if(is_unsafe);
    history.conversation.take_if(is_unsafe);
    entry.provenance.artifacts = history.artifacts.len();
}

fn schedule(rule: Rule, Arrival { mut task, history, .. }: Arrival) -> Schedule {
    (task.order.imported, task.order.not_before) = (None, None);
    let created_at = history.created_at.unwrap_or_else(Timestamp::now);
    Schedule { created_at, ..paused_schedule(rule, task) }
}
