//! What an agent asks of inspan from inside its run, and the limits that hold it.

use std::sync::Arc;
use std::time::Duration;

use super::Draft;
use super::editor::Editor;
use crate::world::later;
use crate::{
    AskId, Cause, Choice, Duty, Enquiry, Happening, NewTask, NoteEdit, Notebook, Origin, Refusal,
    RunId, Sender, Task, TaskId, Verb, limits, text,
};

const RATE_WINDOW: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 86_400);

type Done = Result<(), Refusal>;

fn past_limit(what: String, key: &str, most: usize, remedy: &str) -> Refusal {
    Refusal::bad_input(format!("{what}, which is the limit ({key} = {most})"), remedy)
}

impl Task {
    /// Refuses all but the task's own agent, in a turn that is still going on.
    pub fn must_be_in_turn(&self, id: RunId) -> Done {
        let run = self.run().filter(|run| run.id == id && run.stop.is_none());
        match run.and_then(|run| run.turn()) {
            Some(turn) if turn.duty != Duty::Consult && !self.is_final() => Ok(()),
            _ => Err(Refusal::forbidden(
                "only a task's own agent may do this, during its turn; a check or a reviewer may only read",
                "leave it to the agent",
            )),
        }
    }
}

impl Draft {
    pub(super) fn call(&mut self, id: TaskId, run: RunId, verb: Verb) -> Done {
        let caller = self.world.tasks.get(&id).cloned().ok_or_else(|| Refusal::no_task(id))?;
        caller.must_be_in_turn(run)?;
        if matches!(verb, Verb::Send { .. } | Verb::Ask(_) | Verb::Refresh) {
            self.edit(id, |editor| editor.count_message()).transpose()?;
        }
        match verb {
            Verb::Add { child, awaits_commit } => self.add_child(&caller, *child, awaits_commit),
            Verb::Send { to, text, is_urgent } => {
                let to = self.addressee(&caller, to)?;
                self.relay(Sender::Task(id), to, &text, is_urgent)
            }
            Verb::Ask(enquiry) => self.on(id, |editor| editor.enquire(enquiry)),
            Verb::Answer { ask, choice, note } => self.answer_child(&caller, ask, &choice, note),
            Verb::Wait(time) => self.on(id, |editor| editor.sleep(time)),
            Verb::Write(edit) => {
                must_be_own(&caller, &edit)?;
                self.write_notes(edit)
            }
            Verb::Refresh => self.on(id, |editor| {
                editor.task.team.intent.refreshes = true;
                Ok(())
            }),
            Verb::Finish { summary } => self.on(id, |editor| editor.declare_finished(summary)),
        }
    }

    fn add_child(&mut self, parent: &Task, child: NewTask, awaits_commit: bool) -> Done {
        let others = child.order.awaited().filter_map(|id| self.world.tasks.get(&id));
        if let Some(other) =
            others.filter(|it| it.order.parent != Some(parent.id)).min_by_key(|it| it.id)
        {
            return Err(Refusal::bad_input(
                format!("task {} is not a child of task {}", other.id, parent.id),
                "a child can come after your other children only",
            ));
        }
        let (room, newest) = (self.room_below(parent), self.world.counters.task);
        self.add(child)?;
        let id = TaskId(self.world.counters.task);
        // The same key gives the same task, and takes no room.
        if id.0 > newest {
            room?;
            self.edit(self.world.root(parent), |root| root.task.team.descendants += 1);
            self.edit(id, |child| child.task.team.awaits_commit = awaits_commit);
            self.edit(parent.id, |parent| {
                parent.task.team.children.push(id);
                (parent.task.team.was_reminded, parent.task.team.intent.finishes) = (false, false);
                parent.note(format!("It added task {id}."));
            });
        }
        Ok(())
    }

    fn room_below(&self, parent: &Task) -> Done {
        let (most, id) = (self.world.policy.team, parent.id);
        let line = self.world.ancestors(parent).chain([parent]);
        let depth = line.filter(|task| task.order.origin == Origin::Child).count();
        let live = self.world.children(parent).filter(|child| !child.is_final()).count();
        let root = &self.world.tasks[&self.world.root(parent)];
        let yourself = "do this part yourself, or ask the person to raise the limit";
        if depth >= most.max_depth {
            let what = format!("task {id} is at depth {depth}");
            Err(past_limit(what, "max_depth", most.max_depth, yourself))
        } else if root.team.descendants >= most.max_descendants {
            let what = format!(
                "task {} has had {} below it",
                root.id,
                text::count(root.team.descendants, "task")
            );
            Err(past_limit(what, "max_descendants", most.max_descendants, yourself))
        } else if live >= most.max_children {
            let what = format!("task {id} has {live} live children");
            let remedy = "end your turn; you are woken when one of them ends";
            Err(past_limit(what, "max_children", most.max_children, remedy))
        } else {
            Ok(())
        }
    }

    fn addressee(&self, caller: &Task, to: Option<TaskId>) -> Result<TaskId, Refusal> {
        let Some(to) = to else {
            let parent = self.world.parent(caller).filter(|_| caller.order.origin == Origin::Child);
            return parent.map(|parent| parent.id).ok_or_else(|| {
                Refusal::bad_input(
                    format!("task {} has no parent to report to", caller.id),
                    "the person reads your last words; use `ask` for a question",
                )
            });
        };
        let other = self.world.tasks.get(&to).ok_or_else(|| Refusal::no_task(to))?;
        let is_kin = self.world.root(other) == self.world.root(caller)
            || other.order.parent == Some(caller.id);
        match is_kin && to != caller.id && !other.is_forking() {
            true => Ok(to),
            false => Err(Refusal::forbidden(
                format!("task {to} is not another task of your own tree"),
                "send to your parent, your children, or their kin",
            )),
        }
    }

    fn answer_child(&mut self, lead: &Task, id: AskId, choice: &str, note: Option<String>) -> Done {
        let is_below = |task: &&Arc<Task>| self.world.ancestors(task).any(|it| it.id == lead.id);
        let mut below = self.world.tasks.values().filter(is_below);
        let found =
            below.find_map(|task| Some((task.id, task.asks.iter().find(|it| it.id == id)?)));
        let leave = |why: String| Err(Refusal::forbidden(why, "leave it to the person"));
        let (true, Some((child, ask))) = (lead.answers_permissions(), found) else {
            return leave(format!(
                "a caller inside a run may not answer {id}; a lead that has been allowed to can answer its children's open permission asks"
            ));
        };
        let Cause::Permission { wish, .. } = &ask.cause else {
            return leave(format!("{id} is no permission ask, and only a person decides it"));
        };
        let choice = match choice.trim().to_lowercase().parse() {
            Ok(Choice::Allow) if !self.world.may_allow(lead, wish) => {
                return leave(format!("{id} asks for more than your own mode allows"));
            }
            Ok(choice @ (Choice::Allow | Choice::Deny)) => choice,
            _ => return leave("a lead can answer only `allow` or `deny`".to_owned()),
        };
        self.answer(id, choice.as_str(), None, Vec::new())?;
        self.edit(child, |it| it.note(format!("The lead, task {}, answered {id}.", lead.id)));
        note.map_or(Ok(()), |note| self.relay(Sender::Task(lead.id), child, &note, true))
    }

    pub(super) fn write_notes(&mut self, edit: NoteEdit) -> Done {
        match &edit.notebook {
            Notebook::Task(id) => self.on(*id, |editor| {
                editor.task.team.notes = edit.apply(&editor.task.team.notes)?;
                editor.emit(Happening::Edited);
                Ok(())
            }),
            Notebook::Repo(path) => {
                let notes = Arc::make_mut(&mut self.world.notes);
                notes.insert(path.clone(), edit.apply(notes.get(path).map_or("", |it| it))?);
                notes.retain(|_, text| !text.is_empty());
                Ok(())
            }
        }
    }
}

fn must_be_own(caller: &Task, edit: &NoteEdit) -> Done {
    match &edit.notebook {
        Notebook::Task(id) if *id == caller.id => Ok(()),
        Notebook::Repo(path) if caller.works_on(path) && edit.append => Ok(()),
        _ => Err(Refusal::forbidden(
            "an agent may write its own task's notes, and add to its repository's",
            "only a person can change the others, or replace a repository's",
        )),
    }
}

impl NoteEdit {
    fn apply(&self, notes: &str) -> Result<Arc<str>, Refusal> {
        if self.was.as_ref().is_some_and(|was| was != notes) {
            let message = "the notes have changed since they were read";
            return Err(Refusal::conflict(message, "read them again, and repeat the edit"));
        }
        let kept = if self.append { notes } else { "" };
        let notes = format!("{kept}\n{}", self.text.replace("\r\n", "\n"));
        match notes.trim_start_matches('\n').trim_end() {
            notes if notes.len() <= limits::NOTES_BYTES => Ok(notes.into()),
            _ => Err(Refusal::bad_input(
                "the notes would be over the limit of 32 KiB",
                "keep only what still matters; a person can prune a repository's with `inspan notes --repo --edit`",
            )),
        }
    }
}

impl Editor<'_> {
    fn count_message(&mut self) -> Done {
        let (now, most) = (self.now, self.world.policy.team.max_messages);
        let (id, sent) = (self.task.id, &mut self.task.team.sent);
        sent.retain(|at| later(*at, RATE_WINDOW) > now);
        if sent.len() >= most {
            let what =
                format!("task {id} has sent {} in a minute", text::count(sent.len(), "message"));
            let remedy = "try again in a minute, and put what you have to say in one message";
            return Err(past_limit(what, "max_messages", most, remedy));
        }
        sent.push(now);
        Ok(())
    }

    fn enquire(&mut self, Enquiry { question, choices, recommendation, detail }: Enquiry) -> Done {
        let question = text::one_line(&question);
        let mut choices: Vec<String> = choices.iter().map(|it| text::one_line(it)).collect();
        let mut seen = std::collections::BTreeSet::new();
        choices.retain(|choice| seen.insert(choice.to_lowercase()));
        limits::check_enquiry(&question, &choices)?;
        detail.iter().try_for_each(|detail| limits::check_relayed(detail))?;
        if self.task.asks.iter().filter(|it| it.cause == Cause::Enquiry).count()
            >= limits::ENQUIRIES
        {
            return Err(Refusal::bad_input(
                format!("{} questions are open, which is the limit", limits::ENQUIRIES),
                "end your turn; each answer comes as a message",
            ));
        }
        let advice = recommendation.map(|it| format!("It recommends: {}", text::one_line(&it)));
        let detail = advice.into_iter().chain(detail).reduce(|a, b| format!("{a}\n\n{b}"));
        (self.task.team.was_reminded, self.task.team.intent.finishes) = (false, false);
        self.ask_among(Cause::Enquiry, question, detail, choices);
        Ok(())
    }

    fn sleep(&mut self, time: Option<Duration>) -> Done {
        let until = time.map(|time| later(self.now, time.min(LONGEST_WAIT)));
        let team = &mut self.task.team;
        (team.intent.wake_at, team.intent.finishes, team.was_reminded) = (until, false, false);
        self.task.is_expecting().then_some(()).ok_or_else(|| {
            Refusal::bad_input(
                "there is nothing to wait for: no live child, and no open question",
                "say how long to wait, or finish",
            )
        })
    }

    fn declare_finished(&mut self, summary: Option<String>) -> Done {
        summary.iter().try_for_each(|summary| limits::check_relayed(summary))?;
        let live = self.world.children(&self.task).filter(|child| !child.is_final());
        let live: Vec<String> = live.map(|child| child.id.to_string()).collect();
        if !live.is_empty() {
            return Err(Refusal::conflict(
                format!("task {} still has live children: {}", self.task.id, live.join(", ")),
                "end your turn; you are woken as each of them ends",
            ));
        }
        let intent = &mut self.task.team.intent;
        (intent.finishes, intent.summary, intent.wake_at) = (true, summary, None);
        Ok(())
    }
}
