//! Refusing a task that cannot be carried out, and warning of what its author may not expect.

use inspan_config::Config;
use inspan_core::flow::{Flow, Step, StepKind};
use inspan_core::landing::LandMethod;
use inspan_core::spec::{CheckFlag, TaskOrigin, TaskRepo, TaskSettings, TaskSpec};
use inspan_core::{CommitId, Environment, Task, UserError, input_limits};
use inspan_git::Git;
use inspan_protocol::api::TaskRequest;

/// Refuses what the task's flow or its agents cannot do.
pub(super) fn check_flow_and_agents(
    config: &Config,
    spec: &TaskSpec,
    settings: &TaskSettings,
    flow: &Flow,
) -> Result<(), UserError> {
    let begins_with_work =
        matches!(flow.steps[0].kind, StepKind::Work { .. }) && flow.steps[0].writes();
    if !begins_with_work && !spec.origin.is_by_agent() {
        return Err(UserError::bad_input(
            format!(
                "this task needs a flow that begins with a work step, and the flow `{}` does not",
                flow.name
            ),
            "choose a flow such as `code` or `reviewed`",
        ));
    }
    if matches!(spec.origin, TaskOrigin::Lead { .. }) && spec.stack_on.is_some() {
        return Err(UserError::bad_input(
            "a lead's children start from the base, so it cannot be stacked",
            "use --after",
        ));
    }
    if matches!(spec.origin, TaskOrigin::Lead { .. }) && config.policy.delegation.max_depth == 0 {
        return Err(UserError::bad_input(
            "a lead cannot add tasks, because max_depth = 0",
            "raise it in the config",
        ));
    }
    for step in &flow.steps {
        let Some(name) = answering_agent(step, settings) else { continue };
        if !config.profile(name)?.agent.can_review() {
            return Err(UserError::bad_input(
                format!(
                    "inspan cannot read what the terminal agent {name} says, as the step `{}` needs",
                    step.name
                ),
                "name another with --agent or --reviewer, or in the flow",
            ));
        }
    }
    config.must_be_held_to_its_mode(&settings.agent)?;
    let name = &settings.agent;
    let agent = &config.profile(name)?.agent;
    let budget = spec.flags.budget;
    let (lack, remedy) = if budget.micro_usd.is_some() && !agent.reports_cost() {
        let prices = "give its profile `input_price` and `output_price`, or use --token-budget";
        (
            "reports no cost for --budget to count",
            if agent.reports_tokens() { prices } else { "use --time-limit" },
        )
    } else if budget.tokens.is_some() && !agent.reports_tokens() {
        ("reports no tokens for --token-budget to count", "use --time-limit")
    } else if matches!(spec.origin, TaskOrigin::Chat { .. }) && !agent.has_interface() {
        (
            "has no interactive interface that inspan can open",
            "chat works with Claude Code and Codex",
        )
    } else {
        return Ok(());
    };
    Err(UserError::bad_input(format!("the agent {name} {lack}"), remedy))
}

/// Refuses a landing that would have no evidence, or no remote.
pub(super) fn check_landing(
    spec: &TaskSpec,
    settings: &TaskSettings,
    flow: &Flow,
) -> Result<(), UserError> {
    let leads_to_work = flow.writes() || matches!(spec.origin, TaskOrigin::Lead { .. });
    if spec.flags.auto_land == Some(true) && !settings.auto_land && leads_to_work {
        return Err(UserError::bad_input(
            "--auto-land would land work that nothing has checked",
            "give --check CMD, or say that you mean it with --no-check",
        ));
    }
    if settings.land == LandMethod::Pr
        && spec.repos.iter().any(|source| source.fetched_from().is_none())
    {
        return Err(UserError::bad_input(
            "this task's base is not a remote's, so it cannot have a pull request",
            "give --land; `pr` takes the remote's base, for any task but a child",
        ));
    }
    Ok(())
}

/// Refuses a task for a pool if a worker could not be given all of its code.
pub(super) fn check_transferable(
    git: &Git,
    spec: &TaskSpec,
    tips: &[CommitId],
) -> Result<(), UserError> {
    for (source, tip) in spec.repos.iter().zip(tips) {
        if let Some(what) = git.repo(source).missing_from_bundles(tip)? {
            let message =
                format!("{} has {what}, which cannot be sent to a worker", source.path.display());
            return Err(UserError::bad_input(message, "run it here, with --on local"));
        }
    }
    Ok(())
}

/// The agent of a step whose only result is that agent's answer, such as a review.
fn answering_agent<'a>(step: &'a Step, settings: &'a TaskSettings) -> Option<&'a str> {
    let reviewer = settings.reviewer.as_ref();
    let (assignment, reviewer) = match &step.kind {
        StepKind::Fork { judge, .. } => (judge.as_ref()?, reviewer),
        _ if step.writes() => return None,
        StepKind::Review { .. } => (step.assignment()?, reviewer),
        _ => (step.assignment()?, None),
    };
    Some(assignment.agent.as_ref().or(reviewer).unwrap_or(&settings.agent))
}

pub(super) fn warnings(
    config: &Config,
    spec: &TaskSpec,
    settings: &TaskSettings,
    flow: &Flow,
    environment: &Environment,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if settings.pool.is_some() && settings.copy.iter().any(|patterns| !patterns.is_empty()) {
        warnings.push(
            "the files that `copy` names stay on this machine; no worker gets them".to_owned(),
        );
    }
    let agent = |name: &str| config.policy.agents.get(name);
    let step_agents = flow
        .steps
        .iter()
        .filter_map(|step| answering_agent(step, settings).or(step.assignment()?.agent.as_deref()));
    let names = std::collections::BTreeSet::from_iter(step_agents.chain([settings.agent.as_str()]));
    // The task's own agent needs no warning: it starts first, so its absence shows at once.
    for name in names.iter().filter(|name| **name != settings.agent && settings.pool.is_none()) {
        if config
            .agents
            .get(*name)
            .is_some_and(|profile| !profile.is_installed(environment.get("PATH")))
        {
            warnings.push(format!(
                "the agent {name} is not on PATH, so the task will stop at its step"
            ));
        }
    }
    if settings.budget.micro_usd.or(config.policy.daily_budget).is_some() {
        let uncounted =
            names.into_iter().filter(|name| agent(name).is_some_and(|agent| !agent.reports_cost()));
        warnings.extend(uncounted.map(|name| {
            format!("the agent {name} reports no cost, so no budget counts what it spends")
        }));
    }
    let has_no_modes = agent(&settings.agent).is_some_and(|agent| agent.modes().is_empty());
    if has_no_modes && let Some(mode) = spec.flags.mode {
        warnings.push(format!(
            "the agent {} has no modes, so the mode {mode} cannot be enforced",
            settings.agent
        ));
    }
    if spec.flags.reviewer.is_some()
        && !flow.has_reviewer()
        && !matches!(spec.origin, TaskOrigin::Lead { .. })
    {
        warnings
            .push(format!("the flow `{}` has no review, so --reviewer does nothing", flow.name));
    }
    warnings
}

/// For an `earlier` task that lands on the remote while this one starts from the user's own branch, or
/// the other way round. Once that task is done, the user can bring its work over, and is only warned.
pub(super) fn lands_elsewhere(
    earlier: &Task,
    spec: &TaskSpec,
    has_started: bool,
) -> Result<Option<String>, UserError> {
    let is_apart = |own: &&TaskRepo| {
        earlier.spec.repos.iter().any(|other| {
            other.git_dir == own.git_dir
                && other.fetched_from().is_some() != own.fetched_from().is_some()
        })
    };
    if has_started || earlier.settings.land == LandMethod::None {
        return Ok(None);
    }
    let Some(own) = spec.repos.iter().find(is_apart) else {
        let is_on_other_base = spec.repos.iter().any(|own| {
            let mut others = earlier.spec.repos.iter();
            others.any(|other| other.git_dir == own.git_dir && other.base != own.base)
        });
        let id = earlier.id;
        let bases = earlier.bases();
        return Ok(is_on_other_base.then(|| {
            format!(
                "task {id} lands on {bases}, so this one waits for it and starts without its work"
            )
        }));
    };
    let (place, verb) =
        if own.remote.is_some() { ("locally", "push") } else { ("on the remote", "pull") };
    let problem = format!("task {} lands {place}, so this one starts without its work", earlier.id);
    if earlier.is_final() {
        return Ok(Some(format!("{problem} unless you {verb} that first")));
    }
    let remedy = format!("give both the same --land, or add this one after you {verb} that work");
    Err(UserError::bad_input(problem, remedy))
}

/// Refuses text that is too long or malformed.
pub(super) fn check_limits(request: &TaskRequest) -> Result<(), UserError> {
    request.title.iter().try_for_each(|title| input_limits::check_title(title))?;
    let flags = &request.flags;
    let check = match &flags.check {
        Some(CheckFlag::Command(command)) => std::slice::from_ref(command),
        _ => &[],
    };
    let words = [
        ("--accept", &request.criteria[..]),
        ("--verify", &request.verify),
        ("--agent", flags.agent.as_slice()),
        ("--allow", &flags.allow),
        ("--base", &request.bases),
        ("--branch", request.branch.as_slice()),
        ("--check", check),
        ("--flow", request.flow.as_slice()),
        ("--key", request.key.as_slice()),
        ("--label", &request.labels),
        ("--on", flags.on.as_slice()),
        ("--model", flags.model.as_slice()),
        ("--reviewer", flags.reviewer.as_slice()),
    ];
    for (flag, values) in words {
        values.iter().try_for_each(|value| input_limits::check_word(flag, value))?;
    }
    flags.allow.iter().try_for_each(|pattern| inspan_core::allow_rules::check_pattern(pattern))?;
    let criteria = request.criteria.join("\n");
    if criteria.is_empty() { Ok(()) } else { input_limits::check_word("--accept", &criteria) }
}
