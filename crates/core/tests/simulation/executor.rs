//! Git, hosts and agents, reduced to what the invariants are about.

use std::collections::BTreeSet;
use std::sync::Arc;

use inspan_core::allow::ToolUse;
use inspan_core::*;

use crate::{REPOS, Sim};

/// The files of a workspace: how much work is in them, and which tip of each base.
type Files = (u32, [u32; 2]);

#[derive(Default)]
pub(crate) struct Site {
    /// `None` while there is no workspace.
    files: Option<Files>,
    saved: Option<Files>,
    passed: BTreeSet<(Files, String)>,
    approved: BTreeSet<u32>,
    /// For each repository, the work of each landing.
    landings: [Vec<u32>; 2],
    /// A person has said that it is done as it is.
    pub(crate) is_waived: bool,
    /// Of a job whose effects have happened, until the daemon has stored it.
    outcome: Option<Outcome>,
    host: Option<Host>,
    /// The messages that belonged to a turn which finished.
    finished_with: BTreeSet<MessageId>,
    /// The bases that each recorded landing has moved.
    moved: BTreeSet<(usize, CommitId)>,
}

struct Host {
    run: RunId,
    journal: Vec<RunEvent>,
    taken: Vec<MessageId>,
    asking: Option<String>,
    is_alive: bool,
    rebooted: bool,
}

fn commit(files: Files) -> CommitId {
    CommitId(format!("{files:?}"))
}

fn repos(task: &Task) -> Vec<usize> {
    (0..REPOS.len()).filter(|repo| task.works_on(REPOS[*repo].as_ref())).collect()
}

impl Site {
    pub(crate) fn forget_outcome(&mut self) {
        self.outcome = None;
    }

    pub(crate) fn reboot(&mut self) {
        self.host.iter_mut().for_each(|host| (host.is_alive, host.rebooted) = (false, true));
    }

    pub(crate) fn approve(&mut self) {
        self.approved.extend(self.files.map(|(work, _)| work));
    }

    pub(crate) fn assert_has_evidence(&self, task: &Task) {
        let files = self.files.unwrap();
        assert!(
            task.heads().iter().all(|head| *head == commit(files)),
            "what lands is not what is there"
        );
        let has_passed = |check: &Script| self.passed.contains(&(files, check.command.clone()));
        assert!(task.settings.checks.iter().all(has_passed), "it lands unchecked");
        assert!(task.settings.auto_land || self.approved.contains(&files.0), "it lands unapproved");
    }

    pub(crate) fn assert_ended_well(&self, task: &Task) {
        assert!(self.host.as_ref().is_none_or(|host| !host.is_alive), "a process is left");
        if task.course == Course::Done && task.settings.land != Landing::None && !self.is_waived {
            assert!(
                repos(task).iter().all(|repo| !self.landings[*repo].is_empty()),
                "done without landing"
            );
        }
        if task.course == Course::Done && !self.is_waived {
            assert!(
                task.receipts.iter().all(|it| it.delivery.is_some()),
                "task {} dropped a message",
                task.id
            );
        }
    }

    fn work(&mut self) {
        self.files.as_mut().expect("a process works where there is no workspace").0 += 1;
    }
}

impl Sim {
    /// Takes one small step in a task's activity.
    pub(crate) fn execute(&mut self, task: &Task) {
        let mut site = self.sites.remove(&task.id).unwrap();
        let is_own = |host: &Host| task.run().is_some_and(|run| run.id == host.run);
        assert!(
            site.host.as_ref().is_none_or(|host| is_own(host) || !host.is_alive),
            "a workspace has two writers"
        );
        let observation = match &task.activity {
            Activity::Job { id, job, .. } => match site.outcome.take() {
                Some(outcome) => Some(Observation::Job { job: *id, outcome }),
                None => {
                    site.outcome = Some(self.perform(task, job, &mut site));
                    None
                }
            },
            Activity::Run(run) => self
                .supervise(task, run, &mut site)
                .map(|news| Observation::Run { run: run.id, news }),
            Activity::Idle => None,
        };
        self.sites.insert(task.id, site);
        observation.into_iter().for_each(|it| self.observe(task.id, it));
    }

    fn perform(&mut self, task: &Task, job: &Job, site: &mut Site) -> Outcome {
        let repos = repos(task);
        let is_edited = |site: &Site| task.heads()[0] != commit(site.files.unwrap());
        let nothing_copied = Outcome::Made(vec![Vec::new(); repos.len()]);
        if self.mishap(25) {
            site.files.take_if(|_| *job == Job::Make);
            return Outcome::Failed("git failed".into());
        }
        match job {
            Job::Resolve { taken_ports } => {
                let head = commit((0, self.bases));
                let (base_commit, worktree) = (head.clone(), "/w".into());
                let tree = Tree {
                    worktree,
                    base_commit,
                    head,
                    copied: Vec::new(),
                    landed: None,
                    saved: None,
                };
                Outcome::Resolved(Box::new(Resolution {
                    order: Arc::clone(&task.order),
                    settings: Settings::clone(&task.settings),
                    dir: "/w".into(),
                    branch: "branch".into(),
                    port: (1..).find(|port| !taken_ports.contains(port)).unwrap(),
                    trees: vec![tree; repos.len()],
                }))
            }
            Job::Make => {
                site.files.get_or_insert((0, self.bases));
                nothing_copied
            }
            Job::Commit if self.mishap(10) => {
                Outcome::Unfinished(Unfinished::HookRefused { output: "no".into() })
            }
            Job::Commit => {
                let (head, changed) = (commit(site.files.unwrap()), site.files.unwrap().0 > 0);
                Outcome::Committed(vec![
                    Position {
                        base_commit: head.clone(),
                        head,
                        changed,
                        left_out: Vec::new()
                    };
                    repos.len()
                ])
            }
            Job::Compare | Job::Stage if is_edited(site) => Outcome::Edited,
            Job::Compare => {
                let (work, bases) = site.files.unwrap();
                let has_moved = task.settings.land != Landing::None
                    && repos.iter().any(|it| bases[*it] != self.bases[*it]);
                let merged = (!self.mishap(6)).then(|| commit((work, self.bases)));
                let base = CommitId(format!("{} {}", self.bases[0], self.bases[1]));
                Outcome::Compared(vec![has_moved.then_some(CatchUp { base, merged }); repos.len()])
            }
            Job::CatchUp(plans) => {
                let (a, b) = plans[0].as_ref().unwrap().base.0.split_once(' ').unwrap();
                site.files.as_mut().unwrap().1 = [a, b].map(|tip| tip.parse().unwrap());
                Outcome::CaughtUp { conflicts: Vec::new(), unmarked: Vec::new() }
            }
            Job::Inspect(_) => Outcome::Inspected {
                changed: is_edited(site).then(|| "file".into()).into_iter().collect(),
                set_aside: None,
            },
            Job::Stage => self.obstacle(&repos, site).map_or_else(
                || {
                    let (work, head) = (site.files.unwrap().0, task.heads().remove(0));
                    let is_new = |repo: &usize| site.landings[*repo].last() != Some(&work);
                    Outcome::Staged(
                        repos
                            .iter()
                            .map(|it| {
                                is_new(it).then(|| Move { from: head.clone(), to: head.clone() })
                            })
                            .collect(),
                    )
                },
                Outcome::Obstructed,
            ),
            Job::Land(moves) => self.land(&repos, moves, site),
            Job::Recall => Outcome::Recalled(vec![None; repos.len()]),
            Job::Summarise => Outcome::Summarised(String::new()),
            Job::Save => {
                site.saved = site.files;
                Outcome::Saved(vec![Some("ref".into()); repos.len()])
            }
            Job::Remove => {
                let files = site.files.take();
                assert!(
                    files.is_none_or(|it| it.0 == 0 || Some(it) == site.saved),
                    "work was removed unsaved"
                );
                Outcome::Removed
            }
            Job::Restore => {
                site.files = site.files.or(site.saved).or(Some((0, self.bases)));
                nothing_copied
            }
        }
    }

    fn obstacle(&mut self, repos: &[usize], site: &Site) -> Option<Obstacle> {
        match self.rng.u32(..12) {
            _ if repos.iter().any(|repo| site.files.unwrap().1[*repo] != self.bases[*repo]) => {
                Some(Obstacle::BaseMoved)
            }
            0 if self.is_stormy => Some(Obstacle::Busy("a rebase".into())),
            1 if self.is_stormy => Some(Obstacle::Blocked("an edit".into())),
            _ => None,
        }
    }

    fn land(&mut self, repos: &[usize], moves: &[Option<Move>], site: &mut Site) -> Outcome {
        let mut moved = Vec::new();
        for (repo, landing) in repos.iter().zip(moves) {
            if let Some(landing) =
                landing.as_ref().filter(|it| !site.moved.contains(&(*repo, it.to.clone())))
            {
                if let Some(obstacle) = self.obstacle(&[*repo], site) {
                    return Outcome::Landed { moved, obstacle: Some(obstacle) };
                }
                let files = site.files.expect("it lands from no workspace");
                assert_eq!(landing.to, commit(files), "what lands is not what was recorded");
                // More of the work can follow only if a landing on several bases was stopped half way.
                assert!(site.landings[*repo].is_empty() || repos.len() > 1, "it landed twice");
                site.landings[*repo].push(files.0);
                site.moved.insert((*repo, landing.to.clone()));
                self.bases[*repo] += 1;
            }
            moved.push(landing.is_some());
        }
        Outcome::Landed { moved, obstacle: None }
    }

    fn supervise(&mut self, task: &Task, run: &Run, site: &mut Site) -> Option<RunNews> {
        if run.host.is_none() {
            let claim = RunNews::Claimed(ProcessId {
                boot: "boot".into(),
                pid: self.rng.u32(..),
                started: 0,
            });
            return Some(if run.stop.is_some() || self.mishap(20) {
                RunNews::Over { rebooted: false }
            } else {
                claim
            });
        }
        let mut host = site.host.take().filter(|host| host.run == run.id).unwrap_or_else(|| {
            // The daemon may have died between storing the permit and answering.
            let is_alive = !self.mishap(15);
            Host {
                run: run.id,
                journal: Vec::new(),
                taken: Vec::new(),
                asking: None,
                is_alive,
                rebooted: false,
            }
        });
        let untold =
            host.journal.get(run.cursor as usize).filter(|_| !host.is_alive || self.rng.bool());
        let news = match untold {
            Some(event) => Some(RunNews::Journal { seq: run.cursor + 1, event: event.clone() }),
            None if !host.is_alive => Some(RunNews::Over { rebooted: host.rebooted }),
            None if self.mishap(30) => Some(RunNews::Reachable(false)),
            None if run.unknown_since.is_some() && !self.mishap(2) => {
                Some(RunNews::Reachable(true))
            }
            None => {
                self.advance(task, run, &mut host, site);
                None
            }
        };
        site.host = Some(host);
        news
    }

    /// What happens next in a live host.
    fn advance(&mut self, task: &Task, run: &Run, host: &mut Host, site: &mut Site) {
        let exit = match &run.work {
            _ if host.journal.is_empty() => {
                return host.journal.push(RunEvent::Starting { version: 1 });
            }
            _ if self.mishap(30) => return host.is_alive = false,
            _ if run.stop.is_some() && self.rng.bool() => Some(Exit::Stopped),
            _ if self.mishap(15) => {
                Some([Exit::Code(1), Exit::Signal(9), Exit::Stalled][self.rng.usize(..3)].clone())
            }
            Work::Turn(turn) if turn.by_person => {
                site.work();
                Some(Exit::Code(0))
            }
            Work::Turn(turn) => self.converse(task, turn, host, site),
            Work::Check(check) => {
                if self.mishap(12) {
                    site.work();
                } else {
                    site.passed.insert((site.files.unwrap(), check.command.clone()));
                }
                Some(Exit::Code(0))
            }
            Work::Setup(_) | Work::Teardown(_) => {
                site.files.map(|_| Exit::Code(0)).or(Some(Exit::NoDirectory))
            }
        };
        if let Some(exit) = exit {
            host.journal.push(RunEvent::Ended { exit, tail: String::new() });
            host.is_alive = false;
        }
    }

    fn converse(
        &mut self,
        task: &Task,
        turn: &Turn,
        host: &mut Host,
        site: &mut Site,
    ) -> Option<Exit> {
        let converses = turn.agent == "claude";
        let untaken = turn.offered.iter().find(|id| !host.taken.contains(id));
        let event = match (host.asking.clone(), untaken) {
            (Some(request), _) => {
                // A patient person answers in the end.
                let is_answered =
                    turn.answers.iter().any(|(it, _)| *it == request) || !self.is_stormy;
                host.asking.take_if(|_| is_answered)?;
                RunEvent::Settled { request }
            }
            _ if converses && host.journal.len() == 1 => RunEvent::Conversation {
                id: turn.resumes.clone().unwrap_or_else(|| host.run.to_string()),
            },
            (_, Some(id)) if host.taken.is_empty() || self.rng.bool() => {
                assert!(
                    task.mail.iter().any(|message| message.id == *id),
                    "an offered message is gone"
                );
                assert!(!site.finished_with.contains(id), "a finished turn is paid for twice");
                host.taken.push(*id);
                site.work();
                RunEvent::Message {
                    id: id.on_wire(),
                    text: String::new(),
                    delivery: Delivery::Prompt,
                }
            }
            _ if self.mishap(4) => {
                RunEvent::Usage(Usage { cost_micro_usd: Some(3), ..Usage::default() })
            }
            _ if converses && self.mishap(4) => {
                let request = host.asking.insert(host.journal.len().to_string()).clone();
                RunEvent::Asked {
                    request,
                    about: Request::Permission { wish: ToolUse::shell("ls"), detail: None },
                }
            }
            _ => {
                let end = match self.rng.u32(..20) {
                    0 if self.is_stormy => TurnEnd::Limited { resets_at: None },
                    1 if self.is_stormy => {
                        TurnEnd::Unavailable { message: "log in".into(), remedy: String::new() }
                    }
                    _ => {
                        site.finished_with.extend(&host.taken);
                        TurnEnd::Finished { summary: None }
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
