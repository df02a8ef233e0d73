//! The flows that simulated tasks go through, and the answers of review turns.

use std::sync::Arc;

use inspan_core::agent::*;
use inspan_core::flow::*;
use inspan_core::*;

use crate::Sim;

fn work(name: &str, mode: Option<Mode>, agent: Option<&str>, is_fresh: bool) -> Step {
    let assignment = StepAgentAndPrompt {
        mode,
        agent: agent.map(str::to_owned),
        ..StepAgentAndPrompt::default()
    };
    Step::new(name, StepKind::Work { assignment, is_fresh })
}

impl Sim {
    pub(crate) fn some_flow(&mut self) -> Arc<Flow> {
        let plain = || work("work", None, None, false);
        let check = || Step::new("check", StepKind::Check { command: None });
        let review =
            || Step::new("review", StepKind::Review { assignment: StepAgentAndPrompt::default() });
        let approve = || Step::new("approve", StepKind::Approve);
        let plan = || work("plan", Some(Mode::ReadOnly), None, false);
        let fork = |judge| {
            let agents = vec![None, Some("command".to_owned())];
            Step::new(
                "fork",
                StepKind::Fork { assignment: StepAgentAndPrompt::default(), agents, judge },
            )
        };
        let choose = |to: [usize; 2]| {
            let paths = [("a", to[0]), ("b", to[1])]
                .map(|(name, to)| ChooseStepOption { name: name.into(), to });
            let kind =
                StepKind::Choose { assignment: StepAgentAndPrompt::default(), paths: paths.into() };
            Step { rounds: Some(1), ..Step::new("choose", kind) }
        };
        let (name, mut steps) = match self.rng.u32(..if self.shares_queue { 4 } else { 12 }) {
            0..3 => ("code", vec![plain(), check(), approve()]),
            3 | 4 => ("reviewed", vec![plain(), check(), review(), approve()]),
            5 => ("planned", vec![plan(), approve(), plain(), check(), review(), approve()]),
            6 => (
                "judged",
                vec![fork(Some(StepAgentAndPrompt::default())), check(), review(), approve()],
            ),
            7 => ("picked", vec![plain(), fork(None), check(), approve()]),
            8 => ("routed", vec![choose([1, 2]), plan(), plain(), choose([2, 4])]),
            10 => ("documented", vec![plain(), review(), work("docs", None, None, false), check()]),
            9 => {
                let lint = Step::new("lint", StepKind::Check { command: Some("lint".into()) });
                let second = Step {
                    next: Some(0),
                    rounds: Some(1),
                    ..work("docs", None, Some("command"), true)
                };
                (
                    "long",
                    vec![plain(), second, Step { back_to: Some(0), ..lint }, check(), review()],
                )
            }
            _ => {
                return Arc::new(Flow {
                    name: "research".into(),
                    steps: vec![plan()],
                    needs: Vec::new(),
                });
            }
        };
        steps.push(Step::new("land", StepKind::Land));
        Arc::new(Flow { name: name.to_owned(), steps, needs: Vec::new() })
    }

    /// The answer of a review turn, and whether it approves.
    pub(crate) fn some_answer(&mut self, task: &Task) -> (String, bool) {
        let choice = |choice: String| (format!(r#"{{"choice": "{choice}"}}"#), false);
        let verdict = |word: &str, findings: &str| {
            format!(r#"{{"verdict": "{word}", "findings": [{findings}]}}"#)
        };
        let finding = r#"{"title": "wrong", "blocking": true}"#;
        let is_junk = self.fault(4);
        match task.current_step().map(|step| &step.kind) {
            _ if is_junk => ("LGTM".to_owned(), false),
            Some(StepKind::Choose { .. }) => {
                choice(if self.fault(2) { "a" } else { "b" }.to_owned())
            }
            Some(StepKind::Fork { .. }) => {
                let passed_attempts: Vec<TaskId> =
                    self.world.passed_attempts(task).map(|attempt| attempt.id).collect();
                choice(self.rng.choice(passed_attempts).map(TaskId::as_attempt).unwrap_or_default())
            }
            _ if self.fault(3) => {
                (verdict(["approve", "changes"][self.rng.usize(..2)], finding), false)
            }
            _ if self.fault(6) => (verdict("escalate", ""), false),
            _ => (verdict("approve", ""), true),
        }
    }
}
