//! Making tasks and schedules of another tool's entries, under this home's config.

use std::sync::Arc;

use inspan_config::{Config, Section};
use inspan_core::{
    Arrival, Artifact, Budget, Environment, Flags, Flow, Import, ImportCounts, Landing, NewTask,
    OpenDecision, Order, Origin, Phase, Refusal, Rule, Schedule, ScheduleId, Settings, Shipment,
    Source, Stage, Token, UNKNOWN_AGENT, Workspace, limits, text,
};
use inspan_import::Entry;
use inspan_sys::random_token;
use jiff::Timestamp;

use super::repos::{Found, Repos};
use crate::jobs;
use crate::schedules::first_firing;
use crate::state::Daemon;

/// Its settings serve a task whose own agent has no profile, until that is given one.
const STAND_IN: &str = "claude";

type Terms = (Settings, Arc<Flow>);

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
    pub(super) tokens: Vec<Token>,
}

impl<'a> Porter<'a> {
    pub(super) fn new(
        daemon: &'a Daemon,
        environment: Environment,
        is_dry: bool,
    ) -> Result<Self, Refusal> {
        let world = daemon.world();
        Ok(Self {
            config: daemon.config.faultless()?,
            repos: Repos::new(daemon, environment.clone())?,
            terms: Vec::new(),
            ports: world
                .tasks
                .values()
                .filter_map(|it| Some(it.workspace.as_ref()?.port))
                .collect(),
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
        let fault = first_firing(&rule).err();
        fault.iter().for_each(|fault| self.warn_of(entry, format!("{fault}, so it is a draft")));
        fault.is_none().then_some(rule)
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
            origin: if workspace.is_some() { Origin::Inherited } else { Origin::Prompt },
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

    /// Either all are their remotes', or none.
    fn sources(&mut self, entry: &Entry) -> Result<Vec<Source>, Refusal> {
        for place in &entry.places {
            if !self.repos.learn(&place.repo)? && !entry.history.stage.is_final() {
                let path = place.repo.display();
                self.warn(format!("there is no repository at {path}; link to it from there and import again, or give each task `inspan edit ID --repo PATH`"));
            }
        }
        let sources = |for_pull| -> Result<Vec<Source>, Refusal> {
            entry.places.iter().map(|place| self.repos.source(place, for_pull)).collect()
        };
        let found = sources(entry.wants_pull)?;
        if !entry.wants_pull || found.iter().all(|source| source.remote.is_some()) {
            return Ok(found);
        }
        let local = sources(false)?;
        for source in
            local.iter().filter(|it| it.git_dir.is_dir() && !entry.history.stage.is_final())
        {
            let path = source.path.display();
            self.warn(format!("{path} is on no forge that inspan knows, so its tasks land locally and not through pull requests"));
        }
        Ok(local)
    }

    /// The tool's worktrees as they stand. A branch that has none gets one when it is needed.
    fn workspace(
        &mut self,
        entry: &mut Entry,
        sources: &[Source],
        token: &Token,
    ) -> Result<Option<Workspace>, Refusal> {
        let stage = entry.history.stage;
        if let ([place], Some(branch)) = (&entry.places[..], &entry.branch) {
            entry.branch = self.repos.new_name(place, branch).or(entry.branch.take());
        }
        let Some(branch) = entry.branch.clone() else { return Ok(None) };
        let own =
            self.daemon.home.workspaces().join(format!("{}-{token}", text::slug(&entry.title)));
        let shared = entry.dir.clone().filter(|dir| sources.len() > 1 && dir.is_dir());
        let dir = shared.map_or(own, |dir| inspan_sys::files::resolve(&dir));
        let mut found = Vec::new();
        for (index, (place, source)) in entry.places.iter().zip(sources).enumerate() {
            let name = source.path.file_name().unwrap_or_default().display();
            let names = [format!("{name}"), format!("{name}-{}-{token}", index + 1)];
            let is_free = |path: &std::path::PathBuf| {
                !path.exists() && found.iter().flatten().all(|it: &Found| it.tree.worktree != *path)
            };
            let spare = names.iter().map(|name| dir.join(name)).find(is_free).unwrap_or_default();
            found.push(self.repos.find(place, source, &branch, spare)?);
        }
        let found: Option<Vec<Found>> = found.into_iter().collect();
        let found = match found.filter(|found| !found.is_empty()) {
            Some(found) if self.repos.claim(sources, &branch) => found,
            lost => {
                let fate = if lost.is_some() { "belongs to another task" } else { "was not found" };
                let fate = format!("{} {fate}", text::subject(&branch));
                self.warn_of(entry, format!("its branch {fate}"));
                entry.branch.take_if(|_| lost.is_some() && !stage.is_final());
                entry.history.decisions.extend((stage == Stage::Working).then(|| {
                    let detail = "After `retry`, resuming it starts it anew from its prompt.";
                    let text = format!("Its branch {fate}.");
                    OpenDecision::Obstacle { text, detail: Some(detail.to_owned()) }
                }));
                return Ok(None);
            }
        };
        let is_whole = found.iter().all(|it| it.has_worktree);
        // An agent's conversations belong to the directory that it had them in.
        entry.history.conversation.take_if(|_| !is_whole);
        let dir = match &found[..] {
            // What lies beside it is not this task's.
            [only] if is_whole => only.tree.worktree.clone(),
            _ => dir,
        };
        let (first, nth) = (self.config.first_port, self.ports.len() as u32 + 1);
        let free = || jobs::free_ports(first, nth, &self.ports);
        let port = (!stage.is_final()).then(free).flatten();
        self.ports.extend(port);
        Ok(Some(Workspace {
            dir,
            branch,
            port: port.unwrap_or(first),
            trees: found.into_iter().map(|it| it.tree).collect(),
            phase: if is_whole { Phase::Ready } else { Phase::Removed },
            halted: None,
        }))
    }

    /// No import raises a mode above the ceiling, or lands without an approval.
    fn flags(&mut self, entry: &Entry, sources: &[Source]) -> Flags {
        let (config, path) = (Arc::clone(&self.config), self.environment.get("PATH"));
        let usual = || config.usual_agent(path).is_err().then(|| UNKNOWN_AGENT.to_owned());
        let name = entry.agent.clone().or_else(usual);
        let agent = name.as_ref().and_then(|name| config.policy.agents.get(name));
        if let Some(name) = entry.agent.as_ref().filter(|_| agent.is_none()) {
            self.warn_of(
                entry,
                format!("its agent, {name}, has no profile; it asks for one when resumed"),
            );
        }
        let ceiling = config.policy.max_mode;
        if let Some(mode) = entry.mode.filter(|mode| *mode > ceiling) {
            self.warn_of(entry, format!("its mode, {mode}, is lowered to the ceiling, {ceiling}"));
        }
        let mode = entry.mode.map(|mode| mode.min(ceiling));
        let is_remote = sources.first().is_some_and(|source| source.remote.is_some());
        let by_pull = sources.first().is_some_and(|source| {
            config.layers(&source.path, Section::default()).land() == Some(Landing::Pr)
        });
        let counts_cost = agent.is_some_and(|agent| agent.reports_cost());
        Flags {
            // A model's name means nothing to the agent that takes another's place.
            model: entry.model.clone().filter(|_| agent.is_some()),
            mode: mode.and_then(|mode| agent.map_or(Some(mode), |it| it.mode_within(mode))),
            auto_land: Some(false),
            land: is_remote.then_some(Landing::Pr).or(by_pull.then_some(Landing::Squash)),
            budget: Budget {
                micro_usd: entry.micro_usd.filter(|_| counts_cost),
                ..Budget::default()
            },
            agent: name,
            ..Flags::default()
        }
    }

    fn attachments(&mut self, entry: &Entry, token: &Token) -> Vec<std::path::PathBuf> {
        if self.is_dry || entry.history.stage.is_final() {
            return Vec::new();
        }
        self.daemon.attach(token, &entry.attachments).unwrap_or_else(|refusal| {
            self.warn_of(entry, format!("{refusal}, so it has no attachments"));
            Vec::new()
        })
    }

    fn terms(&mut self, order: &Order) -> Result<Terms, Refusal> {
        let Order { repos, mut flags, origin, .. } = order.clone();
        let lacking = flags.agent.take_if(|name| self.config.profile(name).is_err());
        flags.agent = flags.agent.or(lacking.as_ref().map(|_| STAND_IN.to_owned()));
        let (model, budget) = (flags.model.take(), std::mem::take(&mut flags.budget));
        let gist = Order { repos, flags, origin, ..Order::default() };
        let known = self.terms.iter().find(|(other, _)| *other == gist).map(|(_, it)| it.clone());
        let (mut settings, flow) = match known {
            Some(terms) => terms,
            None => {
                let terms = self.resolve(&gist)?;
                self.terms.push((gist, terms.clone()));
                terms
            }
        };
        settings.model = model.or(settings.model).filter(|_| lacking.is_none());
        settings.agent = lacking.unwrap_or(settings.agent);
        settings.budget = budget.or(settings.budget);
        Ok((settings, flow))
    }

    fn resolve(&self, order: &Order) -> Result<Terms, Refusal> {
        let repos = order.repos.iter().map(|source| self.repos.readable(source)).collect();
        let readable = Order { repos, ..order.clone() };
        match self.daemon.resolve(&self.config, &readable, None, &self.environment) {
            Ok(mut resolved) => {
                // The repository's own file may ask for a pull request, which needs a remote's base.
                if resolved.settings.land == Landing::Pr && order.flags.land.is_none() {
                    resolved.settings.land = Landing::Squash;
                }
                Ok((resolved.settings, resolved.flow))
            }
            // A task that has not started reads its repositories again when it does.
            Err(_) if order.origin == Origin::Prompt => {
                self.daemon.resolve_without_bases(&self.config, order, &self.environment)
            }
            Err(refusal) => Err(refusal),
        }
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

fn schedule(rule: Rule, Arrival { task, history, .. }: Arrival) -> Schedule {
    let NewTask { order, settings, flow, token, environment, .. } = task;
    Schedule {
        id: ScheduleId(0),
        rule,
        token,
        environment,
        order: Order { imported: None, not_before: None, ..order },
        settings,
        flow,
        created_at: history.created_at.unwrap_or_else(Timestamp::now),
        next: None,
        task: None,
        last: None,
        filter: None,
    }
}
