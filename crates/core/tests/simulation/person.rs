//! What people do.

use std::sync::Arc;
use std::time::Duration;

use inspan_core::*;

use crate::{REPOS, Sim};

impl Sim {
    pub(crate) fn add_task(&mut self) {
        let repos = [&REPOS[..1], &REPOS[..1], &REPOS[1..], &REPOS[..]][self.rng.usize(..4)];
        let source =
            |path: &&str| Source { path: path.into(), git_dir: path.into(), base: "main".into() };
        let order = Order {
            prompt: "prompt".into(),
            repos: repos.iter().map(source).collect(),
            after: self.some_task().filter(|_| self.rng.u32(..4) == 0).into_iter().collect(),
            priority: self.rng.i32(0..3),
            ..Order::default()
        };
        let (token, paused) = (Token(self.sites.len().to_string()), self.mishap(6));
        let new = NewTask {
            order,
            settings: self.some_settings(),
            environment: token.clone(),
            token,
            paused,
        };
        let reply = self.feed(Input::Command(Command::Add(Box::new(new)))).unwrap();
        self.sites.insert(reply.tasks[0], Default::default());
    }

    fn some_task(&mut self) -> Option<TaskId> {
        self.rng.choice(self.sites.keys().copied())
    }

    fn some_settings(&mut self) -> Settings {
        let mut scripts = |most: usize| -> Vec<Script> {
            let script =
                |n: usize| Script { command: n.to_string(), repo: None, timeout: Duration::MAX };
            (0..self.rng.usize(..=most)).map(script).collect()
        };
        let need = Grant { repo: REPOS[0].into(), kind: GrantKind::Check, text: "0".into() };
        Settings {
            checks: scripts(2),
            setup: scripts(1),
            teardown: scripts(1),
            agent: if self.rng.bool() { "claude" } else { "command" }.into(),
            model: None,
            mode: if self.rng.bool() { Mode::Edit } else { Mode::Bypass },
            allow: Vec::new(),
            copy: Vec::new(),
            auto_land: self.rng.bool(),
            land: if self.rng.u32(..8) == 0 { Landing::None } else { Landing::Squash },
            check_rounds: self.rng.u32(..3),
            crash_retries: self.rng.u32(..3),
            budget: Budget {
                micro_usd: self.mishap(3).then_some(4),
                tokens: None,
                time: self.mishap(5).then_some(Duration::from_secs(600)),
            },
            sandbox: None,
            needs: self.mishap(4).then_some(need).into_iter().collect(),
        }
    }

    /// Any command, whether or not it makes sense just now.
    pub(crate) fn meddle(&mut self) {
        let Some(task) = self.some_task() else { return };
        let environment = Token("later".into());
        let command = match self.rng.u32(..17) {
            0 => Command::Pause(task),
            1..3 => Command::Resume(task),
            3 => Command::Cancel(task),
            4..7 => Command::Retry { task, fresh: self.rng.u32(..4) == 0, environment },
            7..9 => Command::Send { task, text: "message".into() },
            9 => Command::Recheck(task),
            10..12 => Command::Clean(task),
            12 => Command::Restore { task, environment },
            13 => Command::Drain,
            14 => Command::Revoke(self.world.grants.iter().cloned().collect()),
            15 => Command::Takeover(task),
            _ => {
                let order = Arc::clone(&self.world.tasks[&task].order);
                Command::Edit {
                    task,
                    was: Arc::clone(&order),
                    order,
                    settings: Arc::new(self.some_settings()),
                }
            }
        };
        self.feed(Input::Command(command));
    }

    /// In calm weather, always with the choice that lets the task go on.
    pub(crate) fn answer_an_ask(&mut self) {
        let asks = self
            .world
            .tasks
            .values()
            .flat_map(|task| task.asks.iter().map(|ask| (task.id, ask.clone())));
        let Some((task, ask)) = self.rng.choice(asks.collect::<Vec<_>>()) else { return };
        let choice = ask.choices
            [if self.mishap(4) { self.rng.usize(..ask.choices.len()) } else { 0 }]
        .clone();
        let site = self.sites.get_mut(&task).unwrap();
        match choice.as_str() {
            "approve" => site.approve(),
            "done" => site.is_waived = true,
            _ => {}
        }
        let answer =
            || Input::Command(Command::Answer { ask: ask.id, choice: choice.clone(), note: None });
        assert!(self.feed(answer()).is_some(), "a choice of {ask:?} was refused");
        assert!(self.feed(answer()).is_none(), "an ask was answered twice");
    }
}
