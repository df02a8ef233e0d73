//! A parent and its children: waiting for them, hearing of their ends, and letting them land.
//!
//! A child lands on its parent's branch by fast-forwarding the parent's worktree. It takes the lane
//! only while the parent is idle with all its work committed, and the parent then does nothing until
//! the lane is free again.

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use super::letters;
use crate::allow::ToolUse;
use crate::{
    Activity, Ask, AskId, Cause, Course, Mode, Opening, Origin, Purpose, Refusal, Sender, Status,
    Task, TaskId, World, limits, text,
};

const FORMER_KEPT: usize = 100;

impl Task {
    fn is_between_turns(&self) -> bool {
        self.activity == Activity::Idle
            && self.unfinished.is_none()
            && self.is_working()
            && !self.in_hand
            && !self.evidence.uncommitted
    }
}

impl World {
    /// The asks of a task's descendants, but for those that a lead may answer.
    pub fn asks_below<'a>(&'a self, task: &'a Task) -> Vec<(&'a Task, &'a Ask)> {
        let mut asks = Vec::new();
        for child in self.children(task) {
            let is_leads = |ask: &&Ask| match &ask.cause {
                Cause::Permission { wish, .. } => self
                    .ancestors(child)
                    .any(|lead| lead.answers_permissions() && self.may_allow(lead, wish)),
                _ => false,
            };
            asks.extend(child.asks.iter().filter(|ask| !is_leads(ask)).map(|ask| (child, ask)));
            asks.extend(self.asks_below(child));
        }
        asks
    }

    /// Whether a lead's own mode would let it do this unasked.
    pub(super) fn may_allow(&self, lead: &Task, wish: &ToolUse) -> bool {
        let needed = if wish.is_on_own_files() { Mode::Edit } else { Mode::Auto };
        // Only a person loosens the sandbox.
        wish.tool != crate::sandbox::NETWORK_TOOL
            && lead.settings.mode.min(self.policy.max_mode) >= needed
    }
}

impl View<'_> {
    /// A child that has ended, with all that it will spend spent.
    pub(super) fn ended_child(&self) -> Option<TaskId> {
        let mut children = self.world.children(self.task).filter(|_| !self.task.is_final());
        children.find(|it| it.is_final() && it.run().is_none() && !it.has_lane).map(|it| it.id)
    }

    /// Why its worktrees are not its own just now.
    pub(super) fn lent_to_child(&self) -> Option<Status> {
        let child =
            self.world.children(self.task).find(|it| it.has_lane && it.lands_on_parent())?;
        let reason = format!("Its child, task {}, is landing on its branch.", child.id);
        Some(self.waiting(&reason, Some(format!("inspan show {}", child.id))))
    }

    /// Why it may not work just now, for a reason that lies with a task above it.
    pub(super) fn held_by_parent(&self) -> Option<Status> {
        let above = self.world.paused_ancestor(self.task).filter(|_| !self.task.is_landing())?.id;
        let what =
            if self.task.order.origin == Origin::Attempt { "an attempt for" } else { "part of" };
        let reason = format!("It is {what} task {above}, which is paused.");
        Some(self.waiting(&reason, Some(format!("inspan resume {above}"))))
    }

    /// `None` once its parent's branch has what it is to start from.
    pub(super) fn awaits_commit(&self) -> Option<Decision> {
        let parent = self.world.parent(self.task).filter(|_| self.task.team.awaits_commit)?.id;
        let reason = format!("It starts from the work of task {parent}, once that turn has ended.");
        Some(self.wait_for(parent, &reason))
    }

    /// `None` unless it is to land on a parent whose worktrees are in use.
    pub(super) fn awaits_parents_rest(&self) -> Option<Decision> {
        let parent = self.world.tasks.get(&self.task.order.parent?)?;
        let is_free = match self.world.parent(self.task) {
            Some(_) => parent.is_between_turns(),
            // It no longer waits for this one, but its agent may still be on its way out.
            None => parent.activity == Activity::Idle,
        };
        let reason = format!("It lands on the branch of task {}, between its turns.", parent.id);
        (self.task.lands_on_parent() && !is_free).then(|| self.wait_for(parent.id, &reason))
    }

    /// Its agent has nothing to hear, and all its work is committed.
    pub(super) fn after_turn(&self) -> Decision {
        let (task, team) = (self.task, &self.task.team);
        if team.intent.wake_at.is_some_and(|time| time <= self.now) {
            return Decision::Act(Action::Rouse);
        }
        let has_questions = task.asks_about(&Cause::Enquiry);
        Decision::Act(match task.is_expecting() {
            true if team.intent.finishes && has_questions => Action::Withdraw(Cause::Enquiry),
            true if !team.children.is_empty() && self.is_over_budget() => {
                Action::Ask(Cause::OverBudget)
            }
            true => return Decision::Rest(self.asleep()),
            false if !task.is_lead() || team.intent.finishes => Action::NextStep,
            false if team.was_reminded => Action::Ask(Cause::Adrift),
            false => Action::Remind,
        })
    }

    fn asleep(&self) -> Status {
        let children = || self.world.children(self.task);
        let needs_you = |it: &Task| !it.asks.is_empty() || !self.world.asks_below(it).is_empty();
        let name = |child: &Task| match child.course {
            Course::Paused { .. } => format!("{} (paused)", child.id),
            _ if needs_you(child) => format!("{} (needs you)", child.id),
            _ => child.id.to_string(),
        };
        let what = match children().map(name).collect::<Vec<_>>()[..] {
            [] => "mail".to_owned(),
            ref names => format!("its children: {}", names.join(", ")),
        };
        let until = self.task.team.intent.wake_at.map(|time| {
            let time = self.world.policy.time_zone.to_datetime(time);
            format!("; it wakes by {}", time.strftime("%F %H:%M:%S"))
        });
        let remedy = match children().any(needs_you) {
            true => "inspan inbox".to_owned(),
            false => format!("inspan send {} TEXT", self.task.id),
        };
        self.waiting(&format!("It waits for {what}{}.", until.unwrap_or_default()), Some(remedy))
    }
}

impl Editor<'_> {
    pub(super) fn hear_of_end(&mut self, id: TaskId) {
        self.task.team.children.retain(|child| *child != id);
        let Some(child) = self.world.tasks.get(&id).cloned() else { return };
        let (fate, former) = (letters::fate(&child), &mut self.task.team.former);
        former.push((id, format!("{} ({fate})", text::subject(&child.order.title))));
        former.drain(..former.len().saturating_sub(FORMER_KEPT));
        // A lead is to see what has landed.
        self.task.evidence.compared = false;
        let letter = letters::child_ended(&child);
        self.post_from(Sender::Task(id), &letter, &format!("Task {id} {fate}."), false);
    }

    /// Its parent's worktrees now hold its work.
    pub(super) fn tell_parent_of_landing(&mut self) {
        let parent = self.world.parent(&self.task).filter(|_| self.task.lands_on_parent());
        if let Some(id) = parent.map(|parent| parent.id) {
            self.with(id, |parent| parent.task.evidence.uncommitted = true);
        }
    }

    pub(super) fn release_children(&mut self) {
        for id in self.task.team.children.clone() {
            self.with(id, |child| child.task.team.awaits_commit = false);
        }
    }

    /// One that is landing is past cancelling.
    pub(super) fn cancel_dependants(&mut self) {
        for id in self.task.dependants().collect::<Vec<_>>() {
            self.with(id, |it| {
                if !it.task.is_final() && !it.task.is_landing() {
                    it.give_up();
                }
            });
        }
    }

    pub(super) fn reopen_dependants(&mut self) {
        for id in self.task.dependants().collect::<Vec<_>>() {
            self.with(id, |it| it.reopen_if_cancelled());
        }
    }

    /// A child's work goes nowhere once the task whose branch it lands on has ended.
    pub(super) fn must_have_parent(&self) -> Result<(), Refusal> {
        let parent = self.task.order.parent.and_then(|id| self.world.tasks.get(&id));
        match parent.filter(|it| it.is_final() && self.task.lands_on_parent()) {
            Some(parent) => Err(Refusal::conflict(
                format!(
                    "task {} lands on the branch of task {}, which is {}",
                    self.task.id, parent.id, parent.status.state
                ),
                match parent.course {
                    Course::Cancelled => format!("`inspan retry {}` reopens both", parent.id),
                    _ => "add its work as a task of its own".to_owned(),
                },
            )),
            None => Ok(()),
        }
    }

    /// A parent that has heard of its end must wait for it again, unless it is past that.
    pub(super) fn rejoin_parent(&mut self) {
        let (id, is_child) = (self.task.id, self.task.order.origin == Origin::Child);
        let Some(parent) = self.task.order.parent.filter(|_| is_child) else { return };
        self.with(parent, |parent| {
            let task = &mut parent.task;
            if !task.is_final() && !task.is_landing() && !task.team.children.contains(&id) {
                task.team.children.push(id);
                task.team.former.retain(|(former, _)| *former != id);
                let news = format!("A person has reopened your child, task {id}.");
                parent.post_from(Sender::Task(id), &news, &news, false);
            }
        });
    }

    /// The ask stays in the inbox, and whoever answers first decides.
    pub(super) fn offer_to_lead(&mut self, ask: AskId, wish: &ToolUse) {
        let lead = self.world.ancestors(&self.task).find(|it| it.answers_permissions());
        let lead = lead.filter(|lead| self.world.may_allow(lead, wish));
        let has_room = |lead: &&Task| lead.mail.len() < limits::PENDING_MESSAGES;
        if let Some(lead) = lead.filter(has_room).map(|lead| lead.id) {
            let id = self.task.id;
            let (letter, gist) =
                (letters::child_asks(id, ask, wish), format!("Task {id} asks {ask}."));
            self.with(lead, |lead| lead.post_from(Sender::Task(id), &letter, &gist, true));
        }
    }

    pub(super) fn rouse(&mut self) {
        self.task.team.intent.wake_at = None;
        self.post(Purpose::Prod, letters::TIME_IS_UP);
    }

    pub(super) fn remind(&mut self) {
        self.task.team.was_reminded = true;
        self.note("It stopped without finishing, waiting or asking, and is reminded.");
        self.post(Purpose::Prod, letters::ADRIFT);
    }

    /// A run that takes no more messages is told in the next one, which will be as full.
    pub(super) fn crowded(&mut self) {
        if self.can_be_steered() && !self.task.team.intent.is_crowded {
            self.task.team.intent.is_crowded = true;
            self.note("Its context is nearly full, so it is told to update its notes.");
            let id = self.post(Purpose::Warning, letters::CROWDED);
            self.steer(id);
        }
    }

    /// Does what the agent asked should follow a turn that it has finished.
    pub(super) fn heed_intent(&mut self) {
        let rests = self.task.is_expecting() && self.task.team.children.is_empty();
        let intent = &mut self.task.team.intent;
        self.task.summary = intent.summary.take().or(self.task.summary.take());
        let refreshes = std::mem::take(&mut intent.refreshes);
        if refreshes && !rests && !intent.finishes && intent.wake_at.is_none() {
            self.task.conversation.opening = Opening::Brief;
        } else if (refreshes || intent.is_crowded)
            && self.task.conversation.opening == Opening::Given
        {
            self.task.conversation.opening = Opening::BriefIfNeeded;
        }
    }
}
