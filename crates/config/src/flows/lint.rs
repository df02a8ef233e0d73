//! Finding what is wrong with a whole flow, once its steps lead to each other.

use std::collections::BTreeSet;

use inspan_core::flow::{Flow, Prompt, Step, StepKind};
use inspan_core::prompt::{PromptContext, PromptError, VARIABLES};

use super::expand_flow::StepWithLocation;
use super::is_name_char;
use crate::{ConfigError, nearest};

/// Errors that make the flow unusable.
pub(super) fn errors(flow: &Flow, located: &[StepWithLocation]) -> Vec<ConfigError> {
    let prompts =
        located.iter().enumerate().filter_map(|(index, StepWithLocation { step, prompt, .. })| {
            let location = prompt.as_ref()?;
            let (error, remedy) = bad_prompt(flow, index, step.assignment()?.prompt.as_ref()?)?;
            let problem = format!("the prompt of `{}`: {}", step.name, error.problem);
            Some(location.of_line(error.line).fault(problem, remedy))
        });
    first_unreached(flow, located).into_iter().chain(prompts).collect()
}

/// Errors that matter only if it is a task's whole flow, and not a part of another.
pub(super) fn shortfalls(flow: &Flow, located: &[StepWithLocation]) -> Vec<ConfigError> {
    let shortfall =
        |(index, StepWithLocation { step, location, .. }): (usize, &StepWithLocation)| {
            let before = flow.work_before(index).map(|work| &flow.steps[work]);
            let lack = match step.kind {
                StepKind::Check { .. } | StepKind::Land if !before.is_some_and(Step::writes) => {
                    "writes"
                }
                StepKind::Review { .. } | StepKind::Approve if before.is_none() => "works",
                _ => return None,
            };
            let problem =
                format!("no step before `{}` {lack}, so there is nothing for it to do", step.name);
            let remedy = "put a `work` step before it, or use this flow as a step of another";
            Some(location.fault(problem, remedy))
        };
    located.iter().enumerate().filter_map(shortfall).collect()
}

fn first_unreached(flow: &Flow, located: &[StepWithLocation]) -> Option<ConfigError> {
    let mut reached = BTreeSet::new();
    let mut ahead = vec![0];
    while let Some(step) = ahead.pop() {
        if step < flow.steps.len() && reached.insert(step) {
            ahead.extend(flow.exits(step));
        }
    }
    let first = (0..located.len()).find(|index| !reached.contains(index))?;
    let StepWithLocation { step, location, .. } = &located[first];
    let problem = format!("nothing leads to the step `{}`", step.name);
    Some(location.fault(problem, "remove it, or lead to it; a flow ends at `land`"))
}

/// What is wrong with the prompt of the step at `index`, and the remedy.
fn bad_prompt(flow: &Flow, index: usize, prompt: &Prompt) -> Option<(PromptError, String)> {
    let Prompt::Template { text, variables } = prompt else { return None };
    let line_where = |has: &dyn Fn(&str) -> bool| text.lines().position(has).map(|index| index + 1);
    let error = || prompt.render(flow, &PromptContext::placeholders(flow, index)).err();
    let read = prompt.variables().unwrap_or_default();

    // After a dot, a name with a hyphen is read as a subtraction.
    let steps = || flow.steps.iter().map(|step| step.name.as_str());
    let mut dotted =
        text.split("steps.").skip(1).filter_map(|rest| rest.split(|c| !is_name_char(c)).next());
    if let Some(name) = dotted.find(|name| name.contains('-') || steps().all(|step| step != *name))
        && read.contains("steps")
        && error().is_some()
    {
        let line = line_where(&|line| line.contains(&format!("steps.{name}")));
        let problem = format!("`steps.{name}` is no step's summary");
        let likely = nearest(name, steps()).unwrap_or(name);
        return Some((PromptError { line, problem }, format!("write steps[\"{likely}\"]")));
    }

    let known = || VARIABLES.into_iter().chain(variables.keys().map(String::as_str));
    if let Some(name) = read.iter().find(|name| known().all(|known| known != *name)) {
        let line = line_where(&|line| line.contains(name) && line.contains('{'));
        let problem = format!("unknown variable `{name}`");
        let likely = nearest(name, known()).unwrap_or(VARIABLES[0]);
        let remedy = format!("write `{likely}`, or give it a value under `with`");
        return Some((PromptError { line, problem }, remedy));
    }

    let remedy = "fix it; braces that are text go between {% raw %} and {% endraw %}";
    Some((error()?, remedy.to_owned()))
}
