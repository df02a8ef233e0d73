//! Taking in another tool's tasks, waking them, and undoing that.

use std::sync::Arc;

use super::claims::Claims;
use super::decide::{Action, Decision, View};
use super::editor::Editor;
use super::{Draft, order};
use crate::{
    Arrival, AskKind, Cause, Course, Cut, Happening, History, Memory, Newcomer, OpenDecision,
    Opening, Order, Origin, Purpose, Refusal, RunId, RunRecord, ScheduleCommand, Shipment, Stage,
    Task, TaskId, Tool, text,
};

impl Draft {
    pub(super) fn import(&mut self, shipment: &Shipment) -> Result<(), Refusal> {
        let mut import = shipment.import.clone();
        self.world.counters.import += 1;
        import.id = self.world.counters.import;
        let claims = Claims::of(&self.world);
        for arrival in &shipment.arrivals {
            import.tasks.push(self.admit(import.tool, arrival, &claims));
        }
        for schedule in &shipment.schedules {
            self.schedule(ScheduleCommand::Add(Box::new(schedule.clone())))?;
            import.schedules.extend(self.reply.schedule.take());
        }
        self.reply.import = Some(import.id);
        Arc::make_mut(&mut self.world.imports).push(import);
        Ok(())
    }

    /// It bypasses `edit`: none of this is work on the task, so it has no span and no new time.
    fn admit(&mut self, tool: Tool, arrival: &Arrival, claims: &Claims) -> TaskId {
        let Arrival { task, workspace, history } = arrival;
        let now = self.now;
        let created_at = history.created_at.unwrap_or(now).min(now);
        let updated_at = history.updated_at.unwrap_or(created_at).clamp(created_at, now);
        let task = Task {
            workspace: workspace.clone(),
            updated_at,
            status_since: updated_at,
            newcomer: Newcomer { is_dormant: true, is_untouched: true },
            ..order::fresh(&mut self.world, created_at, task.clone())
        };
        let id = task.id;
        let mut editor = Editor { task, world: &mut self.world, record: &mut self.record, now };
        editor.recall(history);
        editor.note(format!("It was imported from {}.", tool.name()));
        editor.take_stage(tool, history);
        let mut task = editor.task;
        let view = View { task: &task, world: &self.world, claims, now };
        task.status = view.by_course_or_ask().unwrap_or_else(|| task.status.clone());
        self.world.tasks.insert(id, Arc::new(task));
        id
    }

    /// The world must have the import's tasks, and those that wait for any of them.
    pub(super) fn undo_import(&mut self, id: u32) -> Result<(), Refusal> {
        let place = self.world.imports.iter().position(|import| import.id == id);
        let place = place.ok_or_else(|| {
            Refusal::conflict("that import has been undone already", "see `inspan list --all`")
        })?;
        let import = Arc::make_mut(&mut self.world.imports).remove(place);
        let is_its = |id: &TaskId| import.tasks.binary_search(id).is_ok();
        let tasks = self.world.tasks.values().filter_map(|task| match is_its(&task.id) {
            true => (!task.newcomer.is_untouched).then(|| format!("task {}", task.id)),
            false => task.related().find(is_its).map(|it| format!("task {it} (by {})", task.id)),
        });
        let schedules = self.world.schedules.values().filter(|schedule| {
            match import.schedules.contains(&schedule.id) {
                true => schedule.next.is_some() || schedule.last.is_some(),
                false => schedule.order.after.iter().any(is_its),
            }
        });
        let in_use: Vec<String> =
            tasks.chain(schedules.map(|it| format!("schedule {}", it.id))).collect();
        if !in_use.is_empty() {
            return Err(Refusal::conflict(
                format!(
                    "the import from {} has been worked on or built on: {}",
                    import.tool.name(),
                    text::listing(&in_use)
                ),
                "nothing was removed; keep the import, and `inspan cancel` what you do not want of it",
            ));
        }
        self.world.tasks.retain(|id, _| !is_its(id));
        self.world.schedules.retain(|id, _| !import.schedules.contains(id));
        self.reply.undone = Some(Box::new(import));
        Ok(())
    }
}

impl Editor<'_> {
    fn recall(&mut self, history: &History) {
        let (id, created_at) = (self.task.id, self.task.created_at);
        self.emit_at(created_at, Happening::Added { title: self.task.order.title.clone() });
        for Memory { at, kind, detail } in history.events.iter().cloned() {
            self.emit_at(at.unwrap_or(created_at), Happening::Imported { kind, detail });
        }
        for attempt in &history.attempts {
            self.world.counters.run += 1;
            self.task.usage += attempt.usage;
            self.task
                .runs
                .push(RunRecord { id: RunId(self.world.counters.run), ..attempt.clone() });
        }
        // A budget was for one attempt there, and is for what is yet to come here.
        self.task.forgiven = self.task.spent(self.now);
        self.task.summary.clone_from(&history.summary);
        self.task.team.notes = history.notes.as_str().into();
        self.record.artifacts.extend(history.artifacts.iter().map(|it| (id, it.clone())));
    }

    fn take_stage(&mut self, tool: Tool, history: &History) {
        let (task, stage) = (&mut self.task, history.stage);
        let is_complete = matches!(stage, Stage::Review | Stage::Done);
        let conversation = &mut task.conversation;
        conversation.opening = match (&history.conversation, &task.workspace) {
            (Some(_), Some(_)) => Opening::Given,
            (None, Some(_)) if is_complete => Opening::BriefIfNeeded,
            (_, None) if !is_complete => Opening::Prompt,
            _ => Opening::Brief,
        };
        if conversation.opening == Opening::Given {
            conversation.id.clone_from(&history.conversation);
            conversation.agent = Some(task.settings.agent.clone());
            conversation.cut = (!is_complete).then_some(Cut::Paused);
        }
        let hears_notes = conversation.opening == Opening::Brief;
        task.course = match stage {
            Stage::Done => Course::Done,
            Stage::Cancelled => Course::Cancelled,
            _ => Course::Paused { reason: format!("It was imported from {}.", tool.name()) },
        };
        if !history.notes.is_empty() && !is_complete && !hears_notes {
            self.post(
                Purpose::Prod,
                &format!("The notes on this task:\n\n{}", text::fenced(&history.notes)),
            );
        }
        self.ask_for_verdict(tool.name(), stage);
        for decision in history.decisions.iter().cloned() {
            match decision {
                OpenDecision::Question { text, detail, choices } => {
                    self.ask_among(Cause::Enquiry, text, detail, choices);
                }
                OpenDecision::Obstacle { text, detail } => self.ask(Cause::Obstacle, text, detail),
            }
        }
    }

    fn ask_for_verdict(&mut self, tool: &str, stage: Stage) {
        let (task, heads) = (&self.task, self.task.heads());
        let (cause, question) = match (stage, &task.workspace) {
            (Stage::Review, Some(_)) => (
                Cause::Approval { heads: heads.clone() },
                format!(
                    "It was in review in {tool}. {} Any check runs first, and work that is not committed yet is asked about again.",
                    self.proposal(&heads)
                ),
            ),
            (Stage::Review, None) => (
                Cause::Approval { heads },
                match &task.order.branch {
                    Some(branch) => format!(
                        "It was in review in {tool}, but its branch {} was not found, so nothing would land. Accept it as done all the same? If its repository has moved: inspan edit {} --repo PATH",
                        text::subject(branch),
                        task.id
                    ),
                    None => format!(
                        "It was in review in {tool}, and has no branch to land. Accept it as done?"
                    ),
                },
            ),
            (Stage::Failed, _) => (
                Cause::OutOfRetries,
                format!(
                    "It failed in {tool}. After `retry`, `inspan resume {}` starts it.",
                    task.id
                ),
            ),
            _ => return,
        };
        let detail = [task.summary.as_deref().unwrap_or_default(), &task.team.notes].join("\n\n");
        self.ask(cause, question, Some(detail.trim_start().to_owned()));
    }

    /// An imported task goes on to its landing, as far as it can without an agent.
    pub(super) fn approved_as_imported(&mut self) {
        match self.task.workspace {
            None if self.task.order.imported.is_some() => self.finish(),
            Some(_) if self.task.newcomer.is_dormant => self.task.course = Course::Active,
            _ => {}
        }
    }

    pub(super) fn doze(&mut self) {
        let repair = self.task.mail.iter().rfind(|message| message.purpose == Purpose::Repair);
        let why = repair.and_then(|letter| letter.text.lines().next()?.split(". ").next());
        let why = why.map(|why| format!("{}. ", text::head(why, 200).trim_end_matches(['.', ':'])));
        let reason = format!(
            "{}It needs its agent, which starts only once the task is resumed.",
            why.unwrap_or_default()
        );
        self.task.course = Course::Paused { reason };
    }

    /// An imported task that had no workspace has been given other repositories.
    pub(super) fn rehouse(&mut self, was: &Order) {
        self.withdraw(|cause| *cause == Cause::Obstacle);
        if was.origin == Origin::Prompt && !self.task.order.origin.is_by_agent() {
            let was_in_review =
                self.task.asks.iter().any(|it| it.cause.kind() == AskKind::Approval);
            self.withdraw(|cause| cause.kind() == AskKind::Approval);
            self.task.evidence.uncommitted = true;
            self.task.conversation.opening =
                if was_in_review { Opening::BriefIfNeeded } else { Opening::Brief };
            let reason = "Its branch was found, and goes through its flow once it is resumed.";
            if let Course::Paused { reason: shown } = &mut self.task.course {
                reason.clone_into(shown);
            }
        }
    }
}

impl View<'_> {
    /// `None` unless its being imported keeps an agent from starting.
    pub(super) fn awaits_welcome(&self) -> Option<Decision> {
        let (task, ask) = (self.task, |cause| Some(Decision::Act(Action::Ask(cause))));
        if task.newcomer.is_dormant {
            Some(Decision::Act(Action::Doze))
        } else if task.order.repos.is_empty() {
            ask(Cause::NoRepo)
        } else if self.lacks_profile() {
            ask(Cause::NoProfile)
        } else {
            (task.is_newly_imported() && !task.asks.is_empty())
                .then(|| self.wait("It waits for its answers."))
        }
    }

    pub(super) fn lacks_profile(&self) -> bool {
        self.task.order.imported.is_some()
            && !self.world.policy.agents.contains_key(&self.task.settings.agent)
    }
}
