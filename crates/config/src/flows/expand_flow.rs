//! Inlining the flows that a flow names, and turning the names of steps into indices.

use std::collections::BTreeSet;
use std::ops::Range;

use inspan_core::flow::{ChooseStepOption, Flow, Step, StepKind};
use inspan_core::permission_grant::Grant;
use inspan_core::{input_limits, text};

use super::parse::{
    END, Location, NameWithLocation, PromptLocation, StepEntry, StepOrSubflow, TOO_LONG,
};
use super::{ExpandedFlow, FileOrigin, FlowLoader, FlowOrSkillFile, lint};
use crate::{ConfigError, nearest};

type FlowErrors = Vec<ConfigError>;

/// A step, and where it was written.
pub(super) struct StepWithLocation {
    pub(super) step: Step,
    pub(super) location: Location,
    pub(super) prompt: Option<PromptLocation>,
}

struct FlowExpander<'a> {
    loader: &'a FlowLoader<'a>,
    /// The flows that are being inlined, outermost first.
    open: Vec<String>,
    includes: BTreeSet<String>,
    needs: BTreeSet<Grant>,
    description: Option<String>,
}

impl FlowLoader<'_> {
    /// The error is never empty.
    pub fn expand(&self, source: &FlowOrSkillFile) -> Result<ExpandedFlow, FlowErrors> {
        let mut linker = FlowExpander {
            loader: self,
            open: Vec::new(),
            includes: BTreeSet::new(),
            needs: BTreeSet::new(),
            description: None,
        };
        let located = linker.link(source)?;
        let FlowExpander { includes, needs, description, .. } = linker;
        let steps = located.iter().map(|located| located.step.clone()).collect();
        let flow = Flow { name: source.name.clone(), steps, needs: needs.into_iter().collect() };
        fail_if_any(lint::errors(&flow, &located))?;
        let shortfalls = lint::shortfalls(&flow, &located);
        Ok(ExpandedFlow { flow, description, includes, shortfalls })
    }
}

fn fail_if_any(errors: FlowErrors) -> Result<(), FlowErrors> {
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

impl FlowExpander<'_> {
    fn link(&mut self, source: &FlowOrSkillFile) -> Result<Vec<StepWithLocation>, FlowErrors> {
        let (description, entries) = self.loader.read(source).map_err(|fault| vec![fault])?;
        self.needs.extend(self.loader.grant(source));
        self.open.push(source.name.clone());
        let mut steps: Vec<StepWithLocation> = Vec::new();
        // Each entry, with the steps that it has become.
        let mut spans = Vec::new();
        let mut errors = Vec::new();
        for entry in entries {
            let start = steps.len();
            // Stop at the first error in a nested flow, or repeated nesting takes exponential time.
            if !errors.is_empty()
                && entry.as_ref().is_ok_and(|entry| matches!(entry.body, StepOrSubflow::Flow(_)))
                && self.open.len() > 1
            {
                continue;
            }
            match entry
                .map_err(|fault| vec![fault])
                .and_then(|entry| Ok((self.steps_of(&entry)?, entry)))
            {
                Ok((more, entry)) if start + more.len() > input_limits::STEPS => {
                    return Err(vec![entry.location.fault(TOO_LONG.to_owned(), "shorten it")]);
                }
                Ok((more, entry)) => {
                    steps.extend(more.into_iter().map(|located| located.moved_by(start)));
                    spans.push((entry, start..steps.len()));
                }
                Err(more) => errors.extend(more),
            }
        }
        self.open.pop();
        // The outermost flow is the last to get here.
        self.description = description;
        let all_steps_read = errors.is_empty();
        let names = name_steps(&spans, &mut steps, &mut errors);
        for (entry, span) in spans {
            errors.extend(join(&entry, span, &names, &mut steps, all_steps_read));
        }
        fail_if_any(errors).map(|()| steps)
    }

    fn steps_of(&mut self, entry: &StepEntry) -> Result<Vec<StepWithLocation>, FlowErrors> {
        let (name, at) = match &entry.body {
            StepOrSubflow::Flow(reference) => reference,
            StepOrSubflow::Step(kind) => {
                let name = entry.name.as_deref().unwrap_or(kind.word());
                let step = Step { rounds: entry.rounds, ..Step::new(name, StepKind::clone(kind)) };
                return Ok(vec![StepWithLocation {
                    step,
                    location: entry.location.clone(),
                    prompt: entry.prompt.clone(),
                }]);
            }
        };
        if let Some(first) = self.open.iter().position(|open| open == name) {
            let problem =
                format!("flows form a cycle: {} → {name}", self.open[first..].join(" → "));
            return Err(vec![at.fault(problem, "write the steps out in one of them")]);
        }
        // A flow that does not exist has no file, so the fault is where it was named.
        let source = self.loader.source(name).map_err(|fault| {
            if fault.file.is_empty() {
                vec![at.fault(fault.problem, fault.remedy)]
            } else {
                vec![fault]
            }
        })?;
        self.includes.insert(name.clone());
        let mut steps = self.link(&source)?;
        // An error in a built-in step is reported where the built-in flow was named.
        if source.owner == FileOrigin::BuiltIn {
            steps.iter_mut().for_each(|step| step.location = at.clone());
        }
        Ok(steps)
    }
}

impl StepWithLocation {
    fn targets(&mut self) -> impl Iterator<Item = &mut usize> {
        let paths = match &mut self.step.kind {
            StepKind::Choose { paths, .. } => &mut paths[..],
            _ => &mut [],
        };
        self.step.next.iter_mut().chain(paths.iter_mut().map(|way| &mut way.to))
    }

    fn moved_by(mut self, offset: usize) -> Self {
        self.targets().for_each(|target| *target += offset);
        self.step.back_to = self.step.back_to.map(|target| target + offset);
        self
    }
}

/// Gives each step a name of its own. Returns every name that can be led to, with its step.
fn name_steps(
    spans: &[(StepEntry, Range<usize>)],
    steps: &mut [StepWithLocation],
    errors: &mut FlowErrors,
) -> Vec<(String, usize)> {
    let mut names: Vec<(String, usize)> = Vec::new();
    for (entry, span) in spans {
        let Some(name) = entry.name.clone() else { continue };
        if names.iter().any(|(taken, _)| *taken == name) {
            errors
                .push(entry.location.fault(format!("two steps are called `{name}`"), "rename one"));
        }
        names.push((name, span.start));
    }
    name_the_rest(steps, &names);
    names.extend(
        steps.iter().enumerate().map(|(index, located)| (located.step.name.clone(), index)),
    );
    for (entry, span) in spans {
        if let StepOrSubflow::Flow((name, _)) = &entry.body {
            names.push((name.clone(), span.start));
        }
    }
    names.push((END.to_owned(), steps.len()));
    names
}

/// Steps that got the same name from their kind, or from another flow, become `check`, `check-2`.
fn name_the_rest(steps: &mut [StepWithLocation], given: &[(String, usize)]) {
    let mut taken: BTreeSet<String> = given.iter().map(|(name, _)| name.clone()).collect();
    for (index, StepWithLocation { step, .. }) in steps.iter_mut().enumerate() {
        if !given.contains(&(step.name.clone(), index)) {
            let numbered = (2..).map(|number| format!("{}-{number}", step.name));
            let free =
                [step.name.clone()].into_iter().chain(numbered).find(|name| !taken.contains(name));
            step.name = free.unwrap_or_default();
            taken.insert(step.name.clone());
        }
    }
}

/// Gives the steps of `span` the targets that their entry names. Unless `all_steps_read`, an
/// unknown name is no fault: it may be that of a step that could not be read.
fn join(
    entry: &StepEntry,
    span: Range<usize>,
    names: &[(String, usize)],
    steps: &mut [StepWithLocation],
    all_steps_read: bool,
) -> FlowErrors {
    let mut errors = Vec::new();
    let mut find = |(name, at): &NameWithLocation, must_go_back: bool| {
        let Some(&(_, target)) = names.iter().find(|(known, _)| known == name) else {
            let likely =
                nearest(name, names.iter().map(|(known, _)| known.as_str())).unwrap_or(END);
            let problem = format!("there is no step `{}`", text::subject(name));
            let remedy = format!("write the nearest name, `{likely}`, or another step's");
            errors.extend(all_steps_read.then(|| at.fault(problem, remedy)));
            return None;
        };
        let kind = steps[span.start].step.kind.word();
        let fault = match (must_go_back, target < span.end) {
            (true, true) if steps[target].step.is_work() => None,
            (true, _) => Some((
                format!("`{name}` is not an earlier step that works"),
                "name an earlier `work` or `fork` step",
            )),
            (false, true) if matches!(entry.body, StepOrSubflow::Flow(_)) || kind == "approve" => {
                Some((
                    format!("the loop back to `{name}` is unbounded"),
                    "end it with a `choose` step that has `rounds`",
                ))
            }
            (false, true) if entry.rounds.is_none() => Some((
                format!("the loop back to `{name}` is unbounded"),
                "add `rounds`, the most times that it may go back",
            )),
            (false, _) => None,
        };
        errors.extend(fault.map(|(problem, remedy)| at.fault(problem, remedy)));
        Some(target)
    };
    let next = entry.next.as_ref().and_then(|name| find(name, false));
    let back_to = entry.back_to.as_ref().and_then(|name| find(name, true));
    let way = |(name, to): &(String, NameWithLocation)| {
        Some(ChooseStepOption { name: name.clone(), to: find(to, false)? })
    };
    let ways: Vec<ChooseStepOption> = entry.paths.iter().filter_map(way).collect();
    match (&entry.body, next) {
        (StepOrSubflow::Flow(_), None) => {}
        // The inner flow's end is wherever the entry leads.
        (StepOrSubflow::Flow(_), Some(next)) => {
            steps[span.end - 1].step.next.get_or_insert(span.end);
            let targets = steps[span.clone()].iter_mut().flat_map(StepWithLocation::targets);
            targets.filter(|target| **target == span.end).for_each(|target| *target = next);
        }
        (StepOrSubflow::Step(_), _) => {
            let step = &mut steps[span.start].step;
            step.next = next;
            step.back_to = back_to;
            if let StepKind::Choose { paths, .. } = &mut step.kind {
                *paths = ways;
            }
        }
    }
    errors
}
