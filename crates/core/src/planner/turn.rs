//! The start of an agent's turn: whether one is due, and what its conversation is told first.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use super::letters;
use crate::{Cast, Consultation, Duty, Intent, Job, Opening, Purpose, Turn, Work};

impl View<'_> {
    pub(super) fn work(&self) -> Decision {
        let task = self.task;
        let job = |job| Decision::Act(Action::Job(job));
        let in_slot = |action| self.slot().unwrap_or(Decision::Act(action));
        let conversation = &task.conversation;
        let is_anothers = conversation.agent.as_deref().is_some_and(|agent| agent != task.agent());
        if let Some(first) = self.before_turn().filter(|_| !task.in_hand) {
            return job(first);
        }
        match conversation.opening {
            _ if task.in_hand => Decision::Act(Action::Turn),
            _ if !task.wants_turn() => self.after_turn(),
            Opening::Prompt if task.is_plain() => in_slot(Action::Turn),
            Opening::Prompt | Opening::Assignment => {
                in_slot(Action::Job(Job::Compose { step: task.step }))
            }
            Opening::Given if !is_anothers => in_slot(Action::Turn),
            Opening::Given | Opening::Brief | Opening::BriefIfNeeded => job(Job::Summarise),
        }
    }

    /// What must be done to its worktrees before its agent has another turn.
    fn before_turn(&self) -> Option<Job> {
        let (task, evidence) = (self.task, &self.task.evidence);
        let is_due = match task.may_write() && task.wants_turn() {
            // Its children start from its commits, and land on them.
            true => !task.team.children.is_empty() && task.conversation.cut.is_none(),
            // What a reader finds changed after its turn is taken to be its own doing.
            false => true,
        };
        if evidence.uncommitted {
            return (is_due && !task.is_being_mended()).then_some(Job::Commit);
        }
        let look = if task.is_lead() { Job::Compare } else { Job::Verify };
        (task.wants_turn() && !task.may_write() && !evidence.compared).then_some(look)
    }
}

impl Editor<'_> {
    pub(super) fn composed(&mut self, prompt: String) {
        if !self.task.is_working() {
            self.task.progress.consultation = Some(Consultation {
                question: prompt.into(),
                conversation: None,
                complaints: Vec::new(),
                unverified: None,
            });
        } else if matches!(self.task.conversation.opening, Opening::Prompt | Opening::Assignment) {
            self.assign(&prompt);
        }
    }

    /// Gives the conversation the prompt of the step that it has come to.
    fn assign(&mut self, prompt: &str) {
        let is_new = self.task.conversation.opening == Opening::Prompt;
        let lists_files = is_new && self.world.converses(self.task.agent());
        self.task.conversation.opening = Opening::Given;
        self.sign();
        let lessons = if lists_files { self.world.lessons(&self.task) } else { String::new() };
        self.post(Purpose::Opening, &(self.task.order.opening(prompt, lists_files) + &lessons));
    }

    pub(super) fn open_new_conversation(&mut self, prompt: &str, changes: &str) {
        let conversation = &mut self.task.conversation;
        (conversation.opening, conversation.cut, conversation.agent) = (Opening::Given, None, None);
        if let Some(old) = conversation.id.take() {
            conversation.earlier.push(old.clone());
            self.note(format!("A new conversation starts from a brief; the old one was {old}."));
        }
        self.task.counts.failed_resumes = 0;
        self.task.mail.retain(|it| {
            matches!(
                it.purpose,
                Purpose::Person | Purpose::Repair | Purpose::Relayed | Purpose::Prod
            )
        });
        let unread = self.unread();
        let brief = letters::brief(self.world, &self.task, prompt, changes, &unread);
        self.post_holding(Purpose::Opening, &brief, &unread);
    }

    pub(super) fn start_turn(&mut self) {
        let (cast, by_person) = (self.task.cast(&self.world.policy), self.task.in_hand);
        let (agent, converses) = (cast.agent.clone(), self.world.converses(&cast.agent));
        if self.task.conversation.opening == Opening::Prompt {
            self.assign(&Arc::clone(&self.task.order).prompt);
        }
        self.sign();
        self.task.conversation.agent = Some(agent.clone());
        let resumes = self.task.conversation.id.clone().filter(|_| converses);
        let after = self.task.conversation.cut.take_if(|_| !by_person);
        // Always under a new id: the agent ignores one that it has seen, and would do nothing.
        if let Some(cut) = after.filter(|_| resumes.is_some() || self.task.mail.is_empty()) {
            self.task.mail.retain(|message| message.purpose != Purpose::Resumption);
            self.post(Purpose::Resumption, letters::resumption(cut));
        }
        self.task
            .mail
            .retain(|it| it.purpose != Purpose::Warning || resumes.is_some() && !by_person);
        let is_crowded = self.task.mail.iter().any(|it| it.purpose == Purpose::Warning);
        self.task.team.intent = Intent { is_crowded, ..Intent::default() };
        self.task.evidence.compared &= !self.task.is_lead();
        if !by_person {
            self.post_digest();
        }
        let batch = match by_person {
            true => usize::from(resumes.is_none()),
            false if converses || self.world.takes_more(&agent) => usize::MAX,
            false => 1,
        };
        let mail = self.task.mail.iter().filter(|message| message.purpose != Purpose::Relayed);
        let offered = mail.take(batch).map(|message| message.id).collect();
        let writes = by_person || self.task.may_write() || self.task.evidence.uncommitted;
        self.task.evidence.uncommitted = writes;
        self.task.evidence.ignores_stash &= !writes;
        let turn = self.turn_of(&cast, if writes { Duty::Write } else { Duty::Read });
        self.start_run(Work::Turn(Turn { by_person, resumes, after, offered, ..turn }), cast.model);
    }

    pub(super) fn turn_of(&self, cast: &Cast, duty: Duty) -> Turn {
        let policy = &self.world.policy;
        // One that may only read is held to that by other means.
        let wanted = if duty == Duty::Write {
            self.world.mode_below_ancestors(&self.task, cast.mode)
        } else {
            cast.mode
        };
        Turn {
            agent: cast.agent.clone(),
            mode: policy.mode_for(&cast.agent, wanted).unwrap_or(wanted.min(policy.max_mode)),
            by_person: false,
            duty,
            resumes: None,
            after: None,
            conversing: false,
            offered: Vec::new(),
            answers: Vec::new(),
        }
    }
}
