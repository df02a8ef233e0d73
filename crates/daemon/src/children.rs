//! Turning an agent's request for a task into a child, which has no more leave than its parent.

use std::sync::Arc;

use inspan_config::{Config, DEFAULT_FLOW};
use inspan_core::{
    Budget, Command, Flags, LOCAL, Landing, Mode, Order, Origin, Refusal, RunId, Source, Task,
    Token, Verb,
};
use inspan_protocol::api::TaskRequest;

use crate::jobs;
use crate::state::Daemon;

/// What a child that may only read goes through.
const READING_FLOW: &str = "research";

impl Daemon {
    /// The files under `token` are for the caller to remove if no task comes of it.
    pub(crate) fn new_child(
        &self,
        token: &Token,
        parent: &Task,
        run: RunId,
        mut request: TaskRequest,
    ) -> Result<Command, Refusal> {
        parent.must_be_in_turn(run)?;
        self.refuse_decisions(parent, &request)?;
        let (config, environment) = (self.config.faultless()?, self.environment_of(parent)?);
        let is_on_base = is_on_base(parent, &request)?;
        let repos = if is_on_base { parent.order.repos.clone() } else { own_branches(parent) };

        let own = &parent.order.flags;
        let agent = request.flags.agent.take().unwrap_or_else(|| parent.settings.agent.clone());
        let mode = self.mode_for_child(&config, parent, &agent, request.flags.mode)?;
        self.must_be_countable(&config, parent, &agent)?;
        let is_same_agent = agent == parent.settings.agent;
        let mut flags = Flags {
            model: own.model.clone().filter(|_| is_same_agent),
            agent: Some(agent),
            mode: Some(mode),
            on: Some(parent.pool().unwrap_or(LOCAL).to_owned()),
            auto_land: Some(parent.settings.auto_land),
            flow: if parent.is_lead() { own.flow.clone() } else { Some(parent.flow.name.clone()) },
            // Money and tokens are the parent's. Its clock stands still while it waits.
            budget: Budget { time: own.budget.time, ..Budget::default() },
            ..own.clone()
        };
        if !is_on_base {
            let lands = matches!(parent.settings.land, Landing::Merge | Landing::Rebase);
            flags.land = Some(if lands { parent.settings.land } else { Landing::Squash });
            flags.flow = Some(DEFAULT_FLOW.to_owned());
        }
        let start = Order {
            repos,
            flags,
            labels: parent.order.labels.clone(),
            priority: parent.order.priority,
            origin: Origin::Child,
            parent: Some(parent.id),
            ..Order::default()
        };
        let inherited = Arc::clone(&self.resolve(&config, &start, None, &environment)?.flow);

        let time =
            request.flags.budget.time.map(|it| it.min(parent.settings.budget.time.unwrap_or(it)));
        let named = request.flow.take().or(request.flags.flow.take());
        let request = TaskRequest {
            flow: named.or((mode == Mode::ReadOnly).then(|| READING_FLOW.to_owned())),
            priority: request.priority.map(|priority| priority.min(parent.order.priority)),
            flags: Flags {
                mode: None,
                budget: Budget { time, ..request.flags.budget },
                ..request.flags
            },
            repos: Vec::new(),
            bases: Vec::new(),
            // It must not meet a person's keys, or another task's.
            key: request.key.map(|key| format!("{key} (of task {})", parent.id)),
            environment: Some(environment),
            ..request
        };
        let (child, _) = self.new_task(token, start, request)?;
        let is_other = child.flow.name != inherited.name;
        if is_on_base && is_other && child.flow.lands() && !inherited.adds_no_gate() {
            return Err(Refusal::forbidden(
                format!("work lands on {} through the flow `{}`", parent.bases(), inherited.name),
                "leave the flow out, or name one that lands nothing, such as `research`",
            ));
        }
        let awaits_commit = !is_on_base && self.has_loose_work(parent)?;
        let verb = Verb::Add { child: Box::new(child), awaits_commit };
        Ok(Command::Call { task: parent.id, run, verb })
    }

    /// A new check or a new approval for a task is also for its children that have yet to land.
    pub(crate) fn edits_of_children(
        &self,
        task: &Task,
        given: &Flags,
    ) -> Result<Vec<Command>, Refusal> {
        let flags =
            Flags { check: given.check.clone(), auto_land: given.auto_land, ..Flags::default() };
        let world = self.world();
        let is_open = |it: &&Task| flags != Flags::default() && !it.is_final() && !it.is_landing();
        let edit = |child| {
            self.edit(child, TaskRequest { flags: flags.clone(), ..TaskRequest::default() })
        };
        world.children(task).filter(is_open).map(|child| Ok(edit(child)?.0)).collect()
    }

    fn refuse_decisions(&self, parent: &Task, request: &TaskRequest) -> Result<(), Refusal> {
        let (flags, git) = (&request.flags, self.git_of(parent)?);
        let on_worker = parent.placement.name(&parent.token);
        let is_own = |dir: &std::path::PathBuf| {
            dir.iter().any(|part| part == on_worker.as_str())
                || parent.workspace.as_ref().is_some_and(|it| dir.starts_with(&it.dir))
                || git.discover(dir).is_ok_and(|repo| parent.works_on(&repo.path))
        };
        let decisions = [
            ("repositories", !request.repos.iter().all(is_own)),
            ("check", flags.check.is_some()),
            ("approval", flags.auto_land == Some(true) && !parent.settings.auto_land),
            ("landing", flags.land.is_some() || flags.merge.is_some() || flags.draft.is_some()),
            ("pausing", request.paused),
            ("issue", request.issue.is_some()),
            ("reviewer", flags.reviewer.is_some()),
            ("allowed commands", !flags.allow.is_empty()),
            ("pool", flags.on.is_some()),
            ("sandbox", flags.sandbox.is_some()),
            ("branch", request.branch.is_some()),
            ("attachments", !request.attachments.is_empty()),
        ];
        match decisions.into_iter().find(|(_, is_given)| *is_given) {
            Some((what, _)) => Err(Refusal::forbidden(
                format!("an agent does not choose its child's {what}"),
                "leave that out; the child has what the person gave your own task",
            )),
            None => Ok(()),
        }
    }

    fn mode_for_child(
        &self,
        config: &Config,
        parent: &Task,
        name: &str,
        wanted: Option<Mode>,
    ) -> Result<Mode, Refusal> {
        let (agent, own) = (&config.profile(name)?.agent, parent.mode_to_lend());
        let most = self.world().mode_below_ancestors(parent, own).min(config.policy.max_mode);
        let refuse = |what: String, remedy: &str| {
            Err(Refusal::forbidden(
                format!("{what}, and a child's mode is at most its parent's, {most}"),
                remedy,
            ))
        };
        if let Some(wanted) = wanted.filter(|wanted| *wanted > most) {
            return refuse(format!("the mode {wanted} was asked for"), "leave the mode out");
        }
        // Nothing holds an agent with no modes, so it takes a parent that nothing holds either.
        let is_held = !config.profile(&parent.settings.agent)?.agent.modes().is_empty();
        let is_persons_choice = config.usual_agent(None).is_ok_and(|usual| usual == name);
        if agent.modes().is_empty() && is_held && most < Mode::Bypass && !is_persons_choice {
            return refuse(format!("the agent {name} has no modes"), "choose another agent");
        }
        let usual = agent.mode.map_or(most, |profiles| profiles.min(most));
        agent.mode_within(wanted.unwrap_or(usual)).map_or_else(
            || refuse(format!("the agent {name} has no mode so narrow"), "choose another agent"),
            Ok,
        )
    }

    /// A budget that a person gave to a task above must see what the child spends.
    fn must_be_countable(&self, config: &Config, parent: &Task, name: &str) -> Result<(), Refusal> {
        let (agent, world) = (&config.profile(name)?.agent, self.world());
        let mut above = world.ancestors(parent).chain([parent]);
        match above.find(|task| !agent.can_be_held_to(task.order.flags.budget)) {
            Some(task) => Err(Refusal::forbidden(
                format!(
                    "the agent {name} does not report what the budget of task {} counts",
                    task.id
                ),
                "choose another agent; a person can give this one `input_price` and `output_price`",
            )),
            None => Ok(()),
        }
    }

    /// Whether the parent's worktrees hold anything that its branch does not.
    fn has_loose_work(&self, parent: &Task) -> Result<bool, Refusal> {
        let worktrees = jobs::worktrees(&self.git_of(parent)?, parent);
        // Even the commits of a run on a worker are here only once it has ended.
        let is_loose =
            |it: &inspan_git::Worktree| parent.pool().is_some() || !it.is_clean().unwrap_or(false);
        Ok(parent.may_write() && worktrees.iter().any(is_loose))
    }
}

/// Whether the child is to land on its parent's base, and not on its parent's branch.
fn is_on_base(parent: &Task, request: &TaskRequest) -> Result<bool, Refusal> {
    let branch = parent.workspace.as_ref().map(|workspace| &workspace.branch);
    let may_use_base = parent.is_lead() || parent.flow.lands() && !parent.lands_on_parent();
    let is_base = |name: &String| parent.order.repos.iter().any(|repo| repo.base == *name);
    match &request.bases[..] {
        [] => Ok(parent.is_lead()),
        [name] if Some(name) == branch && !parent.is_lead() => Ok(false),
        names if may_use_base && names.iter().all(is_base) => Ok(true),
        _ => Err(Refusal::forbidden(
            format!("a child of task {} cannot have that base", parent.id),
            match may_use_base {
                true => format!("leave it out, or give your own: {}", parent.bases()),
                false => "leave it out, and the child lands on your branch".to_owned(),
            },
        )),
    }
}

fn own_branches(parent: &Task) -> Vec<Source> {
    let source = |repo: &Source| Source {
        base: parent.workspace.as_ref().map_or(&repo.base, |it| &it.branch).clone(),
        trunk: Some(repo.trunk().to_owned()),
        ..repo.clone()
    };
    parent.order.repos.iter().map(source).collect()
}
