//! Hosts, agents and scripts, reduced to what the invariants are about.

use inspan_core::allow_rules::ToolUse;
use inspan_core::budget::*;
use inspan_core::planner_input::*;
use inspan_core::quota::*;
use inspan_core::run::*;
use inspan_core::workspace::*;
use inspan_core::workspace_script::*;
use inspan_core::*;

use crate::Sim;
use crate::machine::{Host, Machine};

impl Sim {
    /// Changes the files of a workspace into some that there have never been.
    fn work(&mut self, machine: &mut Machine) {
        self.works += 1;
        machine.files.as_mut().expect("a process works where there is no workspace").0 = self.works;
    }

    pub(crate) fn supervise(
        &mut self,
        task: &Task,
        run: &Run,
        machine: &mut Machine,
    ) -> Option<RunUpdate> {
        if run.host.is_none() {
            let claim = RunUpdate::Claimed(ProcessId {
                boot: "boot".into(),
                pid: self.rng.u32(..),
                started: 0,
            });
            return Some(if run.stop.is_some() || self.fault(20) {
                RunUpdate::Ended { rebooted: false }
            } else {
                claim
            });
        }
        let mut host = machine.host.take().filter(|host| host.run == run.id).unwrap_or_else(|| {
            // The daemon may have died between storing the permit and answering.
            let is_alive = !self.fault(15);
            Host {
                run: run.id,
                journal: Vec::new(),
                taken: Vec::new(),
                asking: None,
                is_alive,
                rebooted: false,
            }
        });
        let unread =
            host.journal.get(run.cursor as usize).filter(|_| !host.is_alive || self.rng.bool());
        let update = match unread {
            Some(event) => Some(RunUpdate::Journal { seq: run.cursor + 1, event: event.clone() }),
            None if !host.is_alive => Some(RunUpdate::Ended { rebooted: host.rebooted }),
            None if self.fault(30) => Some(RunUpdate::Reachable(false)),
            None if run.unknown_since.is_some() && !self.fault(2) => {
                Some(RunUpdate::Reachable(true))
            }
            None => {
                self.advance(task, run, &mut host, machine);
                None
            }
        };
        machine.host = Some(host);
        update
    }

    /// What happens next in a live host.
    fn advance(&mut self, task: &Task, run: &Run, host: &mut Host, machine: &mut Machine) {
        machine.has_had_agent |= run.turn().is_some();
        let exit = match &run.work {
            _ if host.journal.is_empty() => {
                return host.journal.push(RunEvent::Starting { version: 1 });
            }
            _ if self.fault(30) => return host.is_alive = false,
            _ if run.stop.is_some() && self.rng.bool() => Some(Exit::Stopped),
            _ if self.fault(15) => {
                Some([Exit::Code(1), Exit::Signal(9), Exit::Stalled][self.rng.usize(..3)].clone())
            }
            RunKind::Turn(turn) if turn.by_person => {
                self.work(machine);
                Some(Exit::Code(0))
            }
            RunKind::Turn(turn) => self.converse(task, turn, host, machine),
            RunKind::Check(_) | RunKind::Setup(_) if task.check.is_some() => {
                Some(self.run_in_check_dir(task, &run.work, machine))
            }
            RunKind::Check(_) => panic!("a check runs in a task's own worktree"),
            RunKind::Setup(_) | RunKind::Teardown(_) if machine.files.is_none() => {
                Some(Exit::NoDirectory)
            }
            RunKind::Setup(_) => {
                assert!(
                    !(machine.has_had_agent && task.sets_up_untouched_base()),
                    "an agent's work is taken for the base"
                );
                // Setup updates a lock file.
                if matches!(task.setup(), Some(SetupState::Rerun { .. })) && self.rng.bool() {
                    self.work(machine);
                }
                Some(Exit::Code(0))
            }
            RunKind::Teardown(_) => Some(Exit::Code(0)),
        };
        if let Some(exit) = exit {
            // A goal's metric reads this.
            host.journal.push(RunEvent::Ended { exit, tail: self.rng.u32(..4).to_string() });
            host.is_alive = false;
        }
    }

    fn converse(
        &mut self,
        task: &Task,
        turn: &Turn,
        host: &mut Host,
        machine: &mut Machine,
    ) -> Option<Exit> {
        let can_resume = turn.agent == "claude";
        let untaken = turn.offered.iter().find(|id| !host.taken.contains(id));
        let event = match (host.asking.clone(), untaken) {
            (Some(request), _) => {
                // A patient person answers in the end.
                let is_answered = turn.answers.iter().any(|(answered, _)| *answered == request)
                    || !self.has_faults;
                host.asking.take_if(|_| is_answered)?;
                RunEvent::Settled { request }
            }
            _ if can_resume && host.journal.len() == 1 => RunEvent::Conversation {
                id: turn.resumes.clone().unwrap_or_else(|| host.run.to_string()),
            },
            (_, Some(id)) if host.taken.is_empty() || self.rng.bool() => {
                assert!(
                    task.inbox.messages.iter().any(|message| message.id == *id),
                    "an offered message is gone"
                );
                assert!(!machine.finished_with.contains(id), "a finished turn is paid for twice");
                host.taken.push(*id);
                // A read-only agent sometimes writes all the same.
                if turn.access == TurnAccess::Write || self.fault(8) {
                    self.work(machine);
                }
                RunEvent::Message {
                    id: id.on_wire(),
                    text: String::new(),
                    delivery: Delivery::Prompt,
                }
            }
            _ if self.fault(4) => {
                RunEvent::Usage(Usage { cost_micro_usd: Some(3), ..Usage::default() })
            }
            _ if can_resume && self.fault(12) => {
                let resets_at = self.now + std::time::Duration::from_secs(200);
                let used_percent = self.rng.u8(60..=100);
                RunEvent::Quota {
                    windows: vec![QuotaWindow { minutes: 300, used_percent, resets_at }],
                }
            }
            _ if can_resume && self.fault(4) => {
                let request = host.asking.insert(host.journal.len().to_string()).clone();
                RunEvent::Asked {
                    request,
                    about: AgentRequest::Permission {
                        tool_use: ToolUse::shell("ls"),
                        detail: None,
                    },
                }
            }
            _ => {
                let end = match self.rng.u32(..20) {
                    0 if self.has_faults => TurnEnd::Limited { resets_at: None },
                    1 if self.has_faults && self.rng.bool() => {
                        TurnEnd::OutOfCredit { message: "pay".into() }
                    }
                    1 if self.has_faults => {
                        TurnEnd::Unavailable { message: "log in".into(), remedy: String::new() }
                    }
                    _ => {
                        machine.finished_with.extend(&host.taken);
                        let (answer, approves) = self.some_answer(task);
                        if approves && turn.access == TurnAccess::Review && !machine.is_edited(task)
                        {
                            machine.reviewed.insert(machine.files.unwrap().0);
                        }
                        let stops = turn.access == TurnAccess::Write && self.fault(12);
                        let answer = if stops { "INCOMPLETE: no".to_owned() } else { answer };
                        TurnEnd::Finished { summary: Some(answer) }
                    }
                };
                host.journal.push(RunEvent::TurnEnded { end });
                return Some(Exit::Code(0));
            }
        };
        host.journal.push(event);
        None
    }
}
