//! Adding a task, and changing what was asked for.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::editor::{self, Editor};
use super::{Draft, Record};
use crate::{
    Activity, Actor, BatchItem, Cause, Conversation, Course, Cut, Evidence, Flow, Happening,
    Landing, NewTask, Opening, Order, Origin, Refusal, Settings, State, Status, Task, TaskId,
    TraceParent, Trail, Work, World, text,
};

impl Draft {
    pub(super) fn add(&mut self, mut new: NewTask) -> Result<(), Refusal> {
        stack_on_unlanded_work(&self.world, &mut new);
        let order = &new.order;
        if let Some(twin) = self.world.tasks.values().find(|task| same_key(&task.order, order)) {
            // An issue may have been edited since.
            if twin.order.prompt != order.prompt
                && (order.issue.is_none() || twin.order.issue.is_none())
            {
                return Err(Refusal::conflict(
                    format!("task {} already has that key, with a different prompt", twin.id),
                    "use another --key, or the same prompt",
                ));
            }
            self.reply.tasks.push(twin.id);
            return Ok(());
        }
        check_relations(&self.world, TaskId(self.world.counters.task + 1), order, &new.settings)?;
        let cause = self.record.cause.clone();
        self.reply.tasks.push(create(&mut self.world, &mut self.record, self.now, new, cause));
        Ok(())
    }

    /// Every one of them, or none.
    pub(super) fn add_batch(&mut self, items: Vec<BatchItem>) -> Result<(), Refusal> {
        for BatchItem { mut task, after, place } in items {
            task.order.after.extend(after.iter().filter_map(|it| self.reply.tasks.get(*it)));
            self.add(task).map_err(|refusal| refusal.at(&place))?;
        }
        Ok(())
    }

    /// Drafts stand in the order in which they would start: by priority, then by age. Those that
    /// are to come sooner are raised, each as little as it takes.
    pub(super) fn move_before(&mut self, id: TaskId, before: TaskId) -> Result<(), Refusal> {
        let is_draft = |task: &&Arc<Task>| {
            matches!(task.course, Course::Paused { .. }) && task.workspace.is_none()
        };
        let drafts = self.world.tasks.values().filter(is_draft);
        let mut line: Vec<(Reverse<i32>, TaskId)> =
            drafts.map(|it| (Reverse(it.order.priority), it.id)).collect();
        line.sort_unstable();
        let place = |line: &[(_, TaskId)], id| {
            let found = line.iter().position(|(_, other)| *other == id);
            found.ok_or_else(|| {
                Refusal::conflict(
                    format!("task {id} is not a draft"),
                    "give it a --priority with `inspan edit`",
                )
            })
        };
        let moved = line.remove(place(&line, id)?);
        line.insert(place(&line, before)?, moved);
        for index in (1..line.len()).rev() {
            let ((_, earlier), (Reverse(later), later_id)) = (line[index - 1], line[index]);
            if line[index - 1] > line[index] {
                let priority = later.saturating_add(i32::from(earlier > later_id));
                line[index - 1].0 = Reverse(priority);
                self.edit(earlier, |editor| {
                    Arc::make_mut(&mut editor.task.order).priority = priority
                });
            }
        }
        self.reply.tasks.push(id);
        Ok(())
    }
}

fn create(
    world: &mut World,
    record: &mut Record,
    now: Timestamp,
    new: NewTask,
    cause: Option<(TraceParent, Actor)>,
) -> TaskId {
    let (cause, who) = cause.unzip();
    let trail = Trail { cause, who: who.unwrap_or_default(), ..Trail::default() };
    let task = Task { trail, ..fresh(world, now, new) };
    let (id, title) = (task.id, task.order.title.clone());
    world.tasks.insert(id, Arc::new(task));
    editor::edit(world, record, now, id, |editor| editor.emit(Happening::Added { title }));
    id
}

/// A task with the next id, which is not in the world yet.
pub(super) fn fresh(world: &mut World, now: Timestamp, new: NewTask) -> Task {
    let NewTask { order, settings, flow, token, environment, paused } = new;
    world.counters.task += 1;
    let id = TaskId(world.counters.task);
    let by_agent = order.origin.is_by_agent();
    let in_hand = matches!(order.origin, Origin::Chat { .. });
    let opening = match order.origin {
        Origin::Chat { has_prompt: false } => Opening::Given,
        Origin::Revert { .. } | Origin::FoundBranch { .. } => Opening::BriefIfNeeded,
        _ => Opening::Prompt,
    };
    let course = match paused {
        true => Course::Paused { reason: "It was added paused.".to_owned() },
        false => Course::Active,
    };
    Task {
        id,
        token,
        environment,
        order: Arc::new(order),
        settings: Arc::new(settings),
        flow,
        created_at: now,
        updated_at: now,
        status: Status { state: State::Queued, reason: None, remedy: None },
        status_since: now,
        course,
        step: 0,
        progress: Default::default(),
        seat: Default::default(),
        trial: None,
        footing: None,
        findings: Vec::new(),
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
        team: Default::default(),
        outside: Default::default(),
        trail: Default::default(),
        newcomer: Default::default(),
        placement: Default::default(),
    }
}

impl Editor<'_> {
    pub(super) fn add(&mut self, new: NewTask) -> TaskId {
        let cause = (self.task.step_span(), self.task.trail.who);
        create(self.world, self.record, self.now, new, Some(cause))
    }

    /// Comes before the change. Another agent cannot go on with a conversation, and will start from
    /// a brief.
    pub(super) fn change_agent(&mut self) {
        self.withdraw(|cause| *cause == Cause::AgentUnavailable);
        self.task.delay = None;
        if self.task.conversation.opening == Opening::Given {
            self.task.conversation.agent.get_or_insert(self.task.settings.agent.clone());
        }
    }

    pub(super) fn amend(
        &mut self,
        was: &Order,
        order: Arc<Order>,
        settings: Arc<Settings>,
        flow: Arc<Flow>,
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
        self.must_keep_what_is_fixed(&order, &settings, &flow)?;
        if self.world.tasks.values().any(|other| other.id != id && same_key(&other.order, &order)) {
            return Err(Refusal::conflict(
                "another task already has that key",
                "use another --key",
            ));
        }
        check_relations(self.world, id, &order, &settings)?;
        if self.task.settings.pool != settings.pool {
            self.change_pool()?;
        }
        if self.task.settings.agent != settings.agent
            || self.task.settings.reviewer != settings.reviewer
        {
            self.change_agent();
        }
        if !self.task.has_started() {
            self.task.flow = flow;
            self.task.footing.take_if(|_| was.stack_on != order.stack_on);
        }

        let old = std::mem::replace(&mut self.task.settings, Arc::clone(&settings));
        self.task.order = order;
        self.emit(Happening::Edited);
        if was.imported.is_some()
            && self.task.workspace.is_none()
            && was.repos != self.task.order.repos
        {
            self.rehouse(was);
        }
        if old.needs != settings.needs || self.task.workspace.is_none() {
            self.withdraw(|cause| *cause == Cause::Trust);
        }
        if self.task.run().is_some_and(
            |run| matches!(&run.work, Work::Check(it) if !self.task.checks().contains(it)),
        ) {
            self.stop_run(Cut::Stopped);
        }
        if was.criteria != self.task.order.criteria
            && self.task.conversation.opening != Opening::Prompt
        {
            // No verdict on other criteria stands, whether it has been given or is on its way.
            self.task.evidence.reviewed.clear();
            self.task.progress.consultation = None;
            let criteria = text::bullets(&self.task.order.criteria);
            self.post_from_person(&format!("The acceptance criteria are now:\n\n{criteria}"));
        }
        let terms = |s: &Settings| (s.checks.clone(), s.auto_land, s.land, s.pull.merge);
        let has_new_bases = !was.has_same_bases(&self.task.order);
        self.task.evidence.compared &= !has_new_bases;
        if has_new_bases || terms(&old) != terms(&settings) {
            // An approval was given on other terms. With nothing to hear, no agent starts for this.
            self.withdraw(|cause| matches!(cause, Cause::Approval { .. }));
            self.task.evidence.approved = None;
            self.go_back_to_work();
        }
        Ok(())
    }

    /// Refuses to change what its workspace, its conversation or its landing already rests on.
    fn must_keep_what_is_fixed(
        &self,
        order: &Order,
        settings: &Settings,
        flow: &Flow,
    ) -> Result<(), Refusal> {
        let (id, was) = (self.task.id, &*self.task.order);
        if self.task.has_lane && was.repos != order.repos {
            return Err(self.too_late());
        }
        if !self.task.has_started() {
            return Ok(());
        }
        let places = |order: &Order| -> Vec<_> {
            order.repos.iter().map(|source| source.path.clone()).collect()
        };
        let task = &self.task;
        let has_fixed_bases = task.pulls().next().is_some()
            || task.has_landed()
            || task.order.parent.is_some()
            || task.dependants().next().is_some();
        let bases = |order: &Order| -> Vec<_> {
            order.repos.iter().map(|source| source.base.clone()).collect()
        };
        let fixed = [
            ("flow", self.task.flow.name != flow.name),
            ("start", was.not_before != order.not_before),
            ("prompt", was.prompt != order.prompt),
            ("repositories", places(was) != places(order)),
            ("bases", has_fixed_bases && bases(was) != bases(order)),
            ("landing", self.task.pulls().next().is_some() && settings.land != Landing::Pr),
            ("branch", was.branch != order.branch),
            ("dependencies", was.awaited().ne(order.awaited())),
            ("attachments", was.attachments != order.attachments),
        ];
        if let Some((what, _)) = fixed.iter().find(|(_, changed)| *changed) {
            return Err(Refusal::conflict(
                format!("task {id} has started, so its {what} can no longer change"),
                format!("add a new task; `inspan send {id} TEXT` tells this one's agent more"),
            ));
        }
        Ok(())
    }
}

fn same_key(a: &Order, b: &Order) -> bool {
    a.key.is_some() && a.key == b.key && a.shares_a_repo_with(b)
}

/// A task that stays on its branch, and comes after another that does, starts from that one's work.
fn stack_on_unlanded_work(world: &World, new: &mut NewTask) {
    let order = &new.order;
    if new.settings.land != Landing::None || matches!(order.origin, Origin::Lead { .. }) {
        return;
    }
    let mut earlier = order.after.iter().filter_map(|id| world.tasks.get(id));
    let below =
        earlier.find(|task| task.withholds_work_from(order) && task.order.has_same_bases(order));
    new.order.stack_on = order.stack_on.or(below.map(|task| task.id));
}

/// Checks what task `id`'s order says about other tasks.
fn check_relations(
    world: &World,
    id: TaskId,
    order: &Order,
    settings: &Settings,
) -> Result<(), Refusal> {
    if let Some(missing) = order.awaited().find(|other| !world.tasks.contains_key(other)) {
        return Err(Refusal::no_task(missing));
    }
    if let Some(below) = order.stack_on.and_then(|below| world.tasks.get(&below)) {
        if !below.order.has_same_bases(order) {
            return Err(Refusal::bad_input(
                format!(
                    "task {} has other repositories or bases, so nothing can stack on it here",
                    below.id
                ),
                "give the same --repo and --base, or use --after",
            ));
        }
        if below.settings.land == Landing::None && settings.land != Landing::None {
            return Err(Refusal::bad_input(
                format!("task {} does not land, so nothing that is stacked on it can", below.id),
                "give this one --land none too, or let that one land",
            ));
        }
    }
    let is_started = world.tasks.get(&id).is_some_and(|task| task.has_started());
    let mut earlier = order.after.iter().filter_map(|id| world.tasks.get(id));
    if let Some(other) = earlier.find(|task| !is_started && task.withholds_work_from(order)) {
        let other = other.id;
        return Err(Refusal::bad_input(
            format!("task {other} does not land, so this one would start without its work"),
            format!(
                "build on it with `--stack-on {other} --land none`, or with its branch as --base"
            ),
        ));
    }
    let mut seen = BTreeSet::new();
    let mut ahead: Vec<TaskId> = order.awaited().collect();
    while let Some(other) = ahead.pop() {
        if other == id {
            return Err(Refusal::bad_input(
                format!("task {id} would come after itself"),
                "give an --after or --stack-on that does not wait for this task",
            ));
        }
        if let Some(task) = world.tasks.get(&other).filter(|_| seen.insert(other)) {
            ahead.extend(task.order.awaited().chain(task.dependants()));
        }
    }
    let Some(branch) = &order.branch else { return Ok(()) };
    let mut others = world.tasks.values().filter(|task| task.id != id && !task.is_final());
    match others
        .find(|task| task.order.branch == order.branch && task.order.shares_a_repo_with(order))
    {
        Some(other) => Err(Refusal::conflict(
            format!("task {} already uses the branch {branch}", other.id),
            "choose another --branch",
        )),
        None => Ok(()),
    }
}
