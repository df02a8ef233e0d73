//! The steps that a task goes through, as data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::agent::Mode;
use crate::permission_grant::Grant;
use crate::text;

/// A flow with its nested flows and skills expanded, so that a task can keep its own copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    pub name: String,
    pub steps: Vec<Step>,
    /// The parts that came from a repository, and so run only once trusted.
    pub needs: Vec<Grant>,
}

/// Steps name each other by index. The index after the last is the flow's end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    #[serde(flatten)]
    pub kind: StepKind,
    /// The step that follows, if that is not the next one.
    pub next: Option<usize>,
    /// The step that work is sent back to, if that is not the last one that wrote.
    pub back_to: Option<usize>,
    /// How often the step may send work back, or lead to an earlier step.
    pub rounds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum StepKind {
    Work {
        assignment: StepAgentAndPrompt,
        /// Always starts a new conversation.
        is_fresh: bool,
    },
    /// With no command of its own, it runs the task's checks.
    Check {
        command: Option<String>,
    },
    Review {
        assignment: StepAgentAndPrompt,
    },
    Approve,
    Choose {
        assignment: StepAgentAndPrompt,
        paths: Vec<ChooseStepOption>,
    },
    /// Once an attempt is picked, it is a work step like any other.
    Fork {
        assignment: StepAgentAndPrompt,
        /// One for each attempt. `None` is the task's own agent.
        agents: Vec<Option<String>>,
        /// Without one, a person picks.
        judge: Option<StepAgentAndPrompt>,
    },
    Land,
}

/// The agent and prompt of a step. What is left out comes from the task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepAgentAndPrompt {
    pub agent: Option<String>,
    pub model: Option<String>,
    /// This can only narrow the task's mode.
    pub mode: Option<Mode>,
    pub prompt: Option<Prompt>,
    /// Where the prompt came from.
    pub skill: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prompt {
    /// An inspan template, with the values of the variables that the step defines.
    Template { text: String, variables: BTreeMap<String, String> },
    /// Written for Claude Code or Codex, where braces mean nothing and `$ARGUMENTS` is the task.
    Borrowed { text: String },
}

/// A path that a `choose` step offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChooseStepOption {
    pub name: String,
    pub to: usize,
}

impl Step {
    pub fn new(name: &str, kind: StepKind) -> Self {
        Self { name: name.to_owned(), kind, next: None, back_to: None, rounds: None }
    }

    /// Whether the step has a conversation that work can be sent back to.
    pub fn is_work(&self) -> bool {
        matches!(self.kind, StepKind::Work { .. } | StepKind::Fork { .. })
    }

    pub fn writes(&self) -> bool {
        self.is_work()
            && self.assignment().is_some_and(|assignment| assignment.mode != Some(Mode::ReadOnly))
    }

    pub fn assignment(&self) -> Option<&StepAgentAndPrompt> {
        match &self.kind {
            StepKind::Work { assignment, .. }
            | StepKind::Review { assignment }
            | StepKind::Choose { assignment, .. }
            | StepKind::Fork { assignment, .. } => Some(assignment),
            StepKind::Check { .. } | StepKind::Approve | StepKind::Land => None,
        }
    }
}

impl StepKind {
    /// The kind's name in a flow file.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Work { .. } => "work",
            Self::Check { .. } => "check",
            Self::Review { .. } => "review",
            Self::Approve => "approve",
            Self::Choose { .. } => "choose",
            Self::Fork { .. } => "fork",
            Self::Land => "land",
        }
    }
}

impl Flow {
    pub fn after(&self, step: usize) -> usize {
        self.steps[step].next.unwrap_or(step + 1)
    }

    /// Where a step can lead when it goes well.
    pub fn exits(&self, step: usize) -> Vec<usize> {
        match &self.steps[step].kind {
            StepKind::Land => Vec::new(),
            StepKind::Choose { paths, .. } => paths.iter().map(|path| path.to).collect(),
            // A loop goes on to the following step once its rounds are used up.
            _ if self.after(step) <= step => vec![self.after(step), step + 1],
            _ => vec![self.after(step)],
        }
    }

    /// Which steps can come after `from`, never going back.
    fn ahead_of(&self, from: usize) -> impl Iterator<Item = (usize, &Step)> {
        let mut is_reached = vec![false; self.steps.len() + 1];
        is_reached[from] = true;
        self.steps.iter().enumerate().skip(from).filter(move |(index, _)| {
            if is_reached[*index] {
                self.exits(*index).into_iter().for_each(|exit| is_reached[exit] = true);
            }
            *index > from && is_reached[*index]
        })
    }

    /// Whether no step after `step` writes, so that a verdict there is final.
    pub(crate) fn is_complete_at(&self, step: usize) -> bool {
        !self.ahead_of(step).any(|(_, step)| step.writes())
    }

    /// The nearest step before `step` that writes, or else the nearest that works at all.
    pub fn work_before(&self, step: usize) -> Option<usize> {
        let earlier = &self.steps[..step.min(self.steps.len())];
        earlier.iter().rposition(Step::writes).or(earlier.iter().rposition(Step::is_work))
    }

    pub fn writes(&self) -> bool {
        self.steps.iter().any(Step::writes)
    }

    pub fn lands(&self) -> bool {
        self.steps.iter().any(|step| step.kind == StepKind::Land)
    }

    pub fn has_reviewer(&self) -> bool {
        let reviews = |step: &Step| {
            matches!(step.kind, StepKind::Review { .. } | StepKind::Fork { judge: Some(_), .. })
        };
        self.steps.iter().any(reviews)
    }

    /// What a step does, in a few words.
    pub fn describe(&self, index: usize) -> String {
        let step = &self.steps[index];
        let named = step.assignment().and_then(|assignment| assignment.agent.as_deref());
        let who = |usual| named.unwrap_or(usual);
        match &step.kind {
            StepKind::Work { is_fresh, .. } => {
                let verb = if step.writes() { "works" } else { "reads, and reports" };
                let how = if *is_fresh { ", in a new conversation" } else { "" };
                format!("{} {verb}{how}", who("the agent"))
            }
            StepKind::Check { command: None } => "the task's check runs".to_owned(),
            StepKind::Check { command: Some(command) } => {
                format!("`{}` runs", text::subject(command))
            }
            StepKind::Review { .. } => format!("{} reviews, read-only", who("the reviewer")),
            StepKind::Approve if self.is_complete_at(index) => {
                "you approve, unless --auto-land".to_owned()
            }
            StepKind::Approve => "you approve what comes next".to_owned(),
            StepKind::Choose { .. } => format!("{} chooses a path, read-only", who("the agent")),
            StepKind::Fork { agents, judge, .. } => {
                let picker = match judge {
                    Some(judge) => {
                        format!("{} picks", judge.agent.as_deref().unwrap_or("the reviewer"))
                    }
                    None => "you pick".to_owned(),
                };
                format!("{} work and are checked; {picker}", text::count(agents.len(), "attempt"))
            }
            StepKind::Land => "it lands, once its check has passed on the newest base".to_owned(),
        }
    }

    /// Whether the flow requires nothing of the work beyond what landing requires anyway.
    pub fn adds_no_gate(&self) -> bool {
        use StepKind::*;
        let is_usual = |step: &Step| matches!(step.kind, Check { command: None } | Approve | Land);
        self.steps.first().is_some_and(Step::writes) && self.steps[1..].iter().all(is_usual)
    }

    /// Whether the user wrote the flow to land without approval. A repository's flow cannot do
    /// that.
    pub fn waives_approval(&self) -> bool {
        self.needs.is_empty()
            && self.lands()
            && self.steps.iter().all(|step| step.kind != StepKind::Approve)
    }
}
