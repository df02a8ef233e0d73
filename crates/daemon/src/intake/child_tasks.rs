//! Turning an agent's request for a task into a child, which may do no more than its parent.

use inspan_config::{Config, DEFAULT_FLOW};
use inspan_core::agent::Mode;
use inspan_core::budget::Budget;
use inspan_core::landing::LandMethod;
use inspan_core::planner_input::{AgentCall, Command};
use inspan_core::run::LOCAL;
use inspan_core::spec::{Flags, TaskOrigin, TaskRepo, TaskSpec};
use inspan_core::{RandomId, RunId, Task, UserError};
use inspan_protocol::api::TaskRequest;

use super::Intake;
use crate::base_branch_config;
use crate::workspace_paths::worktrees;

/// The flow of a read-only child.
const READING_FLOW: &str = "research";

impl Intake {
    pub(super) fn add_child(
        &self,
        token: &RandomId,
        parent: &Task,
        run: RunId,
        mut request: TaskRequest,
    ) -> Result<Command, UserError> {
        parent.must_be_in_turn(run)?;
        self.refuse_person_only_flags(parent, &request)?;
        let config = self.config.require_valid()?;
        let environment = self.files.environment_of(parent)?;
        let is_on_base = is_on_base(parent, &request)?;
        let repos = if is_on_base { parent.spec.repos.clone() } else { own_branches(parent) };

        let own = &parent.spec.flags;
        let agent = request.flags.agent.take().unwrap_or_else(|| parent.settings.agent.clone());
        let mode = self.mode_for_child(&config, parent, &agent, request.flags.mode)?;
        self.check_budget_can_count(&config, parent, &agent)?;
        let is_same_agent = agent == parent.settings.agent;
        let mut flags = Flags {
            model: if is_same_agent { own.model.clone() } else { None },
            agent: Some(agent),
            mode: Some(mode),
            on: Some(parent.pool().unwrap_or(LOCAL).to_owned()),
            auto_land: Some(parent.settings.auto_land),
            flow: if parent.is_lead() { own.flow.clone() } else { Some(parent.flow.name.clone()) },
            // Money and tokens count against the parent's budget. Time does not, because the
            // parent's clock stops while it waits.
            budget: Budget { time: own.budget.time, ..Budget::default() },
            ..own.clone()
        };
        if !is_on_base {
            let lands = matches!(parent.settings.land, LandMethod::Merge | LandMethod::Rebase);
            flags.land = Some(if lands { parent.settings.land } else { LandMethod::Squash });
            flags.flow = Some(DEFAULT_FLOW.to_owned());
        }
        let start = TaskSpec {
            repos,
            flags,
            labels: parent.spec.labels.clone(),
            priority: parent.spec.priority,
            origin: TaskOrigin::Child,
            parent: Some(parent.id),
            ..TaskSpec::default()
        };
        let inherited =
            base_branch_config::resolve(self.files.home(), &config, &start, None, &environment)?
                .flow;

        let time = request
            .flags
            .budget
            .time
            .map(|time| time.min(parent.settings.budget.time.unwrap_or(time)));
        let named = request.flow.take().or(request.flags.flow.take());
        let request = TaskRequest {
            flow: named.or((mode == Mode::ReadOnly).then(|| READING_FLOW.to_owned())),
            priority: request.priority.map(|priority| priority.min(parent.spec.priority)),
            flags: Flags {
                mode: None,
                budget: Budget { time, ..request.flags.budget },
                ..request.flags
            },
            repos: Vec::new(),
            bases: Vec::new(),
            // The key must not collide with a person's, or with another task's.
            key: request.key.map(|key| format!("{key} (of task {})", parent.id)),
            environment: Some(environment),
            ..request
        };
        let (child, _) = self.new_task(token, start, request)?;
        let is_other = child.flow.name != inherited.name;
        if is_on_base && is_other && child.flow.lands() && !inherited.adds_no_gate() {
            return Err(UserError::forbidden(
                format!("work lands on {} through the flow `{}`", parent.bases(), inherited.name),
                "leave the flow out, or name one that lands nothing, such as `research`",
            ));
        }
        let awaits_commit = !is_on_base && self.has_uncommitted_work(parent)?;
        let verb = AgentCall::Add { child: Box::new(child), awaits_commit };
        Ok(Command::Call { task: parent.id, run, verb })
    }

    /// A change to a task's check or auto-land also applies to its children that have not landed.
    pub(super) fn edits_of_children(
        &self,
        task: &Task,
        given: &Flags,
    ) -> Result<Vec<Command>, UserError> {
        let flags =
            Flags { check: given.check.clone(), auto_land: given.auto_land, ..Flags::default() };
        if flags == Flags::default() {
            return Ok(Vec::new());
        }
        let world = self.state.world();
        let open = world.children(task).filter(|child| !child.is_final() && !child.is_landing());
        let request = || TaskRequest { flags: flags.clone(), ..TaskRequest::default() };
        open.map(|child| Ok(self.edit(child, request())?.command)).collect()
    }

    fn refuse_person_only_flags(
        &self,
        parent: &Task,
        request: &TaskRequest,
    ) -> Result<(), UserError> {
        let flags = &request.flags;
        let git = self.sandboxes.git(parent)?;
        let on_worker = parent.placement.name(&parent.token);
        let is_own = |dir: &std::path::PathBuf| {
            dir.iter().any(|part| part == on_worker.as_str())
                || parent
                    .workspace
                    .as_ref()
                    .is_some_and(|workspace| dir.starts_with(&workspace.dir))
                || git.discover(dir).is_ok_and(|repo| parent.works_on(&repo.path))
        };
        let decisions = [
            ("repositories", !request.repos.iter().all(is_own)),
            ("approval", flags.auto_land == Some(true) && !parent.settings.auto_land),
            ("pausing", request.paused),
            ("issue", request.issue.is_some()),
            ("branch", request.branch.is_some()),
            ("attachments", !request.attachments.is_empty()),
        ];
        let given = decisions.into_iter().find(|(_, is_given)| *is_given);
        let setting = inspan_config::flag_forbidden_to_agents(flags);
        match given.map(|(what, _)| what.to_owned()).or(setting.map(|key| format!("{key} setting")))
        {
            Some(what) => Err(UserError::forbidden(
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
    ) -> Result<Mode, UserError> {
        let agent = &config.profile(name)?.agent;
        let own = parent.widest_child_mode();
        let most = self.state.world().mode_below_ancestors(parent, own).min(config.policy.max_mode);
        let refuse = |what: String, remedy: &str| {
            Err(UserError::forbidden(
                format!("{what}, and a child's mode is at most its parent's, {most}"),
                remedy,
            ))
        };
        if let Some(wanted) = wanted.filter(|wanted| *wanted > most) {
            return refuse(format!("the mode {wanted} was asked for"), "leave the mode out");
        }
        // An agent with no modes cannot be restricted, so only an unrestricted parent may choose it.
        let is_restricted = !config.profile(&parent.settings.agent)?.agent.modes().is_empty();
        let is_persons_choice = config.usual_agent(None).is_ok_and(|usual| usual == name);
        if agent.modes().is_empty() && is_restricted && most < Mode::Bypass && !is_persons_choice {
            return refuse(format!("the agent {name} has no modes"), "choose another agent");
        }
        let usual = agent.mode.map_or(most, |profiles| profiles.min(most));
        agent.mode_within(wanted.unwrap_or(usual)).map_or_else(
            || {
                refuse(
                    format!("the agent {name} has no mode that is restricted enough"),
                    "choose another agent",
                )
            },
            Ok,
        )
    }

    /// The child's agent must report whatever the budget of any of its ancestors counts.
    fn check_budget_can_count(
        &self,
        config: &Config,
        parent: &Task,
        name: &str,
    ) -> Result<(), UserError> {
        let agent = &config.profile(name)?.agent;
        let world = self.state.world();
        let dollars = Budget { micro_usd: Some(1), ..Budget::default() };
        let counts_dollars = |name: &str| {
            config.profile(name).is_ok_and(|profile| profile.agent.can_enforce(dollars))
        };
        // A goal whose own agent reports no cost has no weekly budget to escape.
        let escapes_goal = |task: &Task| {
            world.goal_of(task).is_some()
                && counts_dollars(&task.settings.agent)
                && !counts_dollars(name)
        };
        let mut above = world.ancestors(parent).chain([parent]);
        match above.find(|task| !agent.can_enforce(task.spec.flags.budget) || escapes_goal(task)) {
            Some(task) => Err(UserError::forbidden(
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
    fn has_uncommitted_work(&self, parent: &Task) -> Result<bool, UserError> {
        let worktrees = worktrees(&self.sandboxes.git(parent)?, parent);
        // For a run on a worker, even its commits arrive here only when it ends.
        let is_dirty = |tree: &inspan_git::Worktree| {
            !parent.runs_locally() || !tree.is_clean().unwrap_or(false)
        };
        Ok(parent.may_write() && worktrees.iter().any(is_dirty))
    }
}

/// Whether the child is to land on its parent's base, and not on its parent's branch.
fn is_on_base(parent: &Task, request: &TaskRequest) -> Result<bool, UserError> {
    let branch = parent.workspace.as_ref().map(|workspace| &workspace.branch);
    let may_use_base = parent.is_lead() || parent.flow.lands() && !parent.lands_on_parent();
    let is_base = |name: &String| parent.spec.repos.iter().any(|repo| repo.base == *name);
    match &request.bases[..] {
        [] => Ok(parent.is_lead()),
        [name] if Some(name) == branch && !parent.is_lead() => Ok(false),
        names if may_use_base && names.iter().all(is_base) => Ok(true),
        _ => Err(UserError::forbidden(
            format!("a child of task {} cannot have that base", parent.id),
            if may_use_base {
                format!("leave it out, or give your own: {}", parent.bases())
            } else {
                "leave it out, and the child lands on your branch".to_owned()
            },
        )),
    }
}

fn own_branches(parent: &Task) -> Vec<TaskRepo> {
    let source = |repo: &TaskRepo| TaskRepo {
        base: parent.workspace.as_ref().map_or(&repo.base, |workspace| &workspace.branch).clone(),
        trunk: Some(repo.trunk().to_owned()),
        ..repo.clone()
    };
    parent.spec.repos.iter().map(source).collect()
}
