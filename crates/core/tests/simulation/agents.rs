//! What agents ask of inspan from inside their runs.

use std::time::Duration;

use inspan_core::delegation::*;
use inspan_core::planner_input::*;
use inspan_core::spec::*;
use inspan_core::*;

use crate::Sim;

impl Sim {
    /// Any verb, whether or not it makes sense just now.
    pub(crate) fn delegate(&mut self) {
        let Some(task) = self.busy_task() else { return };
        let Some(run) = task.run().map(|run| run.id) else { return };
        let text = "text".to_owned();
        let is_urgent = self.rng.bool();
        let verb = match self.rng.u32(..10) {
            0..3 if task.may_write() || task.is_lead() => self.some_child(&task),
            0..5 => AgentCall::Send {
                to: self.some_task().filter(|_| self.rng.bool()),
                text,
                is_urgent,
            },
            5 => AgentCall::Ask(AgentQuestion {
                question: text.clone(),
                choices: vec![text],
                ..AgentQuestion::default()
            }),
            6 => AgentCall::Wait(self.rng.bool().then_some(Duration::from_secs(100))),
            7 => AgentCall::Refresh,
            8 => {
                let ask = AskId(self.world.counters.ask);
                AgentCall::Answer { ask, choice: "allow".into(), note: Some(text) }
            }
            _ => AgentCall::Finish { summary: None },
        };
        self.feed(PlannerInput::Command(Command::Call { task: task.id, run, verb }));
    }

    fn some_child(&mut self, parent: &Task) -> AgentCall {
        let source = |repo: &TaskRepo| {
            if parent.is_lead() {
                repo.clone()
            } else {
                TaskRepo { base: parent.name(), trunk: Some("main".into()), ..repo.clone() }
            }
        };
        let spec = TaskSpec {
            prompt: "prompt".into(),
            repos: parent.spec.repos.iter().map(source).collect(),
            origin: TaskOrigin::Child,
            parent: Some(parent.id),
            ..TaskSpec::default()
        };
        let token = RandomId(self.rng.u64(..).to_string());
        let flow = self.some_flow();
        let settings = self.some_settings(&flow);
        let child =
            NewTask { spec, settings, flow, environment: token.clone(), token, paused: false };
        AgentCall::Add {
            child: Box::new(child),
            awaits_commit: !parent.is_lead() && self.rng.bool(),
        }
    }
}
