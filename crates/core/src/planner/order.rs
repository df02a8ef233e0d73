//! Adding a task, and changing what was asked for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Draft;
use super::editor::Editor;
use crate::{
    Activity, Cause, Conversation, Course, Cut, Evidence, Flow, Happening, NewTask, Opening, Order,
    Origin, Refusal, Settings, State, Status, Task, TaskId, Work, World,
};

impl Draft {
    pub(super) fn add(&mut self, new: NewTask) -> Result<(), Refusal> {
        let NewTask { order, settings, token, environment, paused } = new;
        if let Some(twin) = self.world.tasks.values().find(|task| same_key(&task.order, &order)) {
            if twin.order.prompt != order.prompt {
                return Err(Refusal::conflict(
                    format!("task {} already has that key, with a different prompt", twin.id),
                    "use another --key, or the same prompt",
                ));
            }
            self.reply.tasks.push(twin.id);
            return Ok(());
        }
        let id = TaskId(self.world.counters.task + 1);
        check_relations(&self.world, id, &order)?;
        self.world.counters.task = id.0;

        let by_agent = order.origin == Origin::Prompt;
        let in_hand = matches!(order.origin, Origin::Chat { .. });
        let opening = match order.origin {
            Origin::Prompt | Origin::Chat { has_prompt: true } => Opening::Prompt,
            Origin::Chat { has_prompt: false } => Opening::Given,
            Origin::Revert { .. } | Origin::Adopted { .. } => Opening::BriefIfNeeded,
        };
        let course = match paused {
            true => Course::Paused { reason: "It was added paused.".to_owned() },
            false => Course::Active,
        };
        let title = order.title.clone();
        let task = Task {
            id,
            token,
            environment,
            order: Arc::new(order),
            settings: Arc::new(settings),
            flow: Arc::new(Flow::code()),
            created_at: self.now,
            updated_at: self.now,
            status: Status { state: State::Queued, reason: None, remedy: None },
            status_since: self.now,
            course,
            step: 0,
            activity: Activity::Idle,
            unfinished: None,
            delay: None,
            has_lane: false,
            in_hand,
            asks: Vec::new(),
            workspace: None,
            evidence: Evidence { uncommitted: !by_agent, ..Evidence::default() },
            counts: Default::default(),
            conversation: Conversation { opening, ..Conversation::default() },
            mail: Vec::new(),
            last_message: 0,
            receipts: Vec::new(),
            summary: None,
            usage: Default::default(),
            worked: Default::default(),
            forgiven: Default::default(),
            runs: Vec::new(),
        };
        self.world.tasks.insert(id, Arc::new(task));
        self.edit(id, |editor| editor.emit(Happening::Added { title }));
        self.reply.tasks.push(id);
        Ok(())
    }
}

impl Editor<'_> {
    /// Another agent cannot go on with the conversation, so it starts from a brief.
    pub(super) fn change_agent(&mut self) {
        self.withdraw(|cause| *cause == Cause::AgentUnavailable);
        self.task.delay = None;
        if self.task.conversation.opening == Opening::Given {
            self.task.conversation.opening = Opening::BriefIfNeeded;
        }
    }

    pub(super) fn amend(
        &mut self,
        was: &Order,
        order: Arc<Order>,
        settings: Arc<Settings>,
    ) -> Result<(), Refusal> {
        self.must_be_open()?;
        self.must_not_be_landing()?;
        let id = self.task.id;
        if *was != *self.task.order {
            return Err(Refusal::conflict(
                format!("task {id} was edited by someone else meanwhile"),
                format!("look at `inspan show {id}`, and edit it again"),
            ));
        }
        if self.task.workspace.is_some() || self.task.activity != Activity::Idle {
            let fixed = [
                ("prompt", was.prompt != order.prompt),
                ("repositories and bases", was.repos != order.repos),
                ("branch", was.branch != order.branch),
                ("dependencies", was.after != order.after),
                ("attachments", was.attachments != order.attachments),
            ];
            if let Some((what, _)) = fixed.iter().find(|(_, changed)| *changed) {
                return Err(Refusal::conflict(
                    format!("task {id} has started, so its {what} can no longer change"),
                    format!("add a new task; `inspan send {id} TEXT` tells this one's agent more"),
                ));
            }
        }
        if self.world.tasks.values().any(|other| other.id != id && same_key(&other.order, &order)) {
            return Err(Refusal::conflict(
                "another task already has that key",
                "use another --key",
            ));
        }
        check_relations(self.world, id, &order)?;

        let old = std::mem::replace(&mut self.task.settings, Arc::clone(&settings));
        self.task.order = order;
        self.emit(Happening::Edited);
        if old.agent != settings.agent {
            self.change_agent();
        }
        if old.needs != settings.needs {
            self.withdraw(|cause| *cause == Cause::Trust);
        }
        if self.task.run().is_some_and(
            |run| matches!(&run.work, Work::Check(it) if !settings.checks.contains(it)),
        ) {
            self.stop_run(Cut::Stopped);
        }
        let terms = |s: &Settings| (s.checks.clone(), s.auto_land, s.land);
        if terms(&old) != terms(&settings) {
            // An approval was given on other terms. With nothing to hear, no agent starts for this.
            self.withdraw(|cause| matches!(cause, Cause::Approval { .. }));
            self.task.evidence.approved = None;
            self.go_back_to_work();
        }
        Ok(())
    }
}

fn share_a_repo(a: &Order, b: &Order) -> bool {
    a.repos.iter().any(|one| b.repos.iter().any(|other| one.git_dir == other.git_dir))
}

fn same_key(a: &Order, b: &Order) -> bool {
    a.key.is_some() && a.key == b.key && share_a_repo(a, b)
}

/// Checks what task `id`'s order says about other tasks.
fn check_relations(world: &World, id: TaskId, order: &Order) -> Result<(), Refusal> {
    if let Some(missing) = order.after.iter().find(|other| !world.tasks.contains_key(other)) {
        return Err(Refusal::no_task(*missing));
    }
    let mut seen = BTreeSet::new();
    let mut ahead = order.after.clone();
    while let Some(other) = ahead.pop() {
        if other == id {
            return Err(Refusal::bad_input(
                format!("task {id} would come after itself"),
                "give an --after that does not wait for this task",
            ));
        }
        if let Some(task) = world.tasks.get(&other).filter(|_| seen.insert(other)) {
            ahead.extend(&task.order.after);
        }
    }
    let Some(branch) = &order.branch else { return Ok(()) };
    let mut others = world.tasks.values().filter(|task| task.id != id && !task.is_final());
    match others.find(|task| task.order.branch == order.branch && share_a_repo(&task.order, order))
    {
        Some(other) => Err(Refusal::conflict(
            format!("task {} already uses the branch {branch}", other.id),
            "choose another --branch",
        )),
        None => Ok(()),
    }
}
