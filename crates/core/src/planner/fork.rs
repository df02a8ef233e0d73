//! Several attempts at one step. Each is a task of its own, which works, is checked, and lands
//! nothing; the task that forked takes over the commits of the one that is picked.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{
    Assignment, Budget, CatchUp, Cause, Choice, Course, Flow, Job, Landing, NewTask, Opening,
    Order, Origin, Phase, Settings, Step, StepKind, Task, TaskId, Token, Tree, World, text,
};

impl World {
    /// The attempts at a task's current fork that have passed their checks.
    pub fn finalists<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        self.attempts(task).filter(|attempt| attempt.course == Course::Done)
    }

    fn attempts<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        task.progress.attempts.iter().filter_map(|id| self.tasks.get(id)).map(AsRef::as_ref)
    }
}

impl View<'_> {
    pub(super) fn fork(&self, is_judged: bool) -> Decision {
        let task = self.task;
        if task.progress.attempts.is_empty() {
            return Decision::Act(Action::Job(match task.evidence.compared {
                _ if task.evidence.uncommitted => Job::Commit,
                false => Job::Verify,
                true => Job::Fork { step: task.step },
            }));
        }
        let open = self.world.attempts(task).filter(|it| !it.is_final() || it.run().is_some());
        let open: Vec<String> = open.map(|attempt| attempt.id.to_string()).collect();
        if !open.is_empty() {
            let reason = format!("It waits for its attempts: {}.", open.join(", "));
            return match self.is_over_budget() {
                true => Decision::Act(Action::Ask(Cause::OverBudget)),
                false => self.wait_with(&reason, "inspan list"),
            };
        }
        match self.world.finalists(task).collect::<Vec<_>>()[..] {
            [] => Decision::Act(Action::Ask(Cause::NoAttemptPassed)),
            [only] => Decision::Act(Action::Pick(only.id)),
            _ if task.evidence.uncommitted => Decision::Act(Action::Job(Job::Commit)),
            _ if is_judged => self.consult(),
            _ => Decision::Act(Action::Ask(Cause::Pick)),
        }
    }
}

impl Editor<'_> {
    /// Each token names files that are ready for one attempt.
    pub(super) fn forked(&mut self, prompt: &str, tokens: Vec<Token>) {
        let (parent, flow) = (self.task.clone(), Arc::clone(&self.task.flow));
        let Some(StepKind::Fork { assignment, agents, .. }) =
            parent.current_step().map(|it| &it.kind)
        else {
            return;
        };
        let work = StepKind::Work { assignment: Assignment::default(), is_fresh: false };
        let steps = [("work", work), ("check", StepKind::Check { command: None })];
        let steps = steps.map(|(name, kind)| Step::new(name, kind)).into();
        let short = Arc::new(Flow { name: "attempt".to_owned(), steps, needs: flow.needs.clone() });
        for (token, agent) in tokens.into_iter().zip(agents) {
            let guest = agent.as_ref().filter(|agent| **agent != parent.settings.agent);
            let profile = guest.and_then(|agent| self.world.policy.agents.get(agent));
            let bounds = [assignment.mode, profile.and_then(|profile| profile.mode)];
            let usual_model = profile.map_or(&parent.settings.model, |profile| &profile.model);
            let settings = Settings {
                agent: guest.unwrap_or(&parent.settings.agent).clone(),
                model: assignment.model.clone().or_else(|| usual_model.clone()),
                mode: bounds.into_iter().flatten().fold(parent.settings.mode, Ord::min),
                land: Landing::None,
                // Money and tokens are the parent's. Its clock stands still while it waits.
                budget: Budget { time: parent.settings.budget.time, ..Budget::default() },
                ..Settings::clone(&parent.settings)
            };
            let mut order = Order {
                prompt: prompt.to_owned(),
                title: parent.order.title.clone(),
                repos: parent.order.repos.clone(),
                flags: parent.order.flags.clone(),
                labels: parent.order.labels.clone(),
                priority: parent.order.priority,
                attachments: parent.order.attachments.clone(),
                origin: Origin::Attempt,
                parent: Some(parent.id),
                ..Order::default()
            };
            (order.flags.agent, order.flags.land) =
                (Some(settings.agent.clone()), Some(Landing::None));
            let (flow, environment) = (Arc::clone(&short), parent.environment.clone());
            let id = self.add(NewTask { order, settings, flow, token, environment, paused: false });
            self.with(id, |attempt| attempt.task.footing = Some(parent.heads()));
            self.task.progress.attempts.push(id);
        }
        if self.task.course == Course::Cancelled {
            self.cancel_dependants();
        }
    }

    /// An attempt that cannot go on by itself loses. Nobody is asked about it.
    pub(super) fn drop_out(&mut self, why: &str) {
        self.note(format!("{why} The attempt drops out."));
        self.task.summary = Some(why.to_owned());
        self.give_up();
    }

    /// The attempts are still good, and a person can pick among them.
    pub(super) fn dismiss_judge(&mut self, why: &str) {
        self.note(format!("{why} The pick is left to you."));
        let step = &mut Arc::make_mut(&mut self.task.flow).steps[self.task.step];
        if let StepKind::Fork { judge, .. } = &mut step.kind {
            *judge = None;
        }
    }

    pub(super) fn ask_to_pick(&mut self) {
        let finalists: Vec<&Task> = self.world.finalists(&self.task).collect();
        let accounts = finalists.iter().map(|it| {
            let files = text::count(it.trees().map(|tree| tree.files.len()).sum(), "file");
            let said = text::head(&text::one_line(it.summary.as_deref().unwrap_or_default()), 300);
            let (name, agent) = (it.id.as_attempt(), &it.settings.agent);
            format!("{name}, by {agent}, changed {files} (inspan diff {}). {said}", it.id)
        });
        let detail = accounts.collect::<Vec<_>>().join("\n");
        let names = finalists.iter().map(|attempt| attempt.id.as_attempt());
        let choices = names.chain([Choice::Cancel.to_string()]).collect();
        self.ask_among(
            Cause::Pick,
            "Which attempt should go on?".to_owned(),
            Some(detail),
            choices,
        );
    }

    pub(super) fn ask_about_failed_attempts(&mut self) {
        let fates = self.world.attempts(&self.task).map(|attempt| {
            format!("Task {}: {}", attempt.id, attempt.summary.as_deref().unwrap_or("cancelled"))
        });
        let detail = fates.chain(["`retry` lets each go on.".to_owned()]).collect::<Vec<_>>();
        self.ask(Cause::NoAttemptPassed, "No attempt passed.".to_owned(), Some(detail.join("\n")));
    }

    pub(super) fn pick(&mut self, name: &str) {
        let winner = self.world.finalists(&self.task).find(|it| it.id.as_attempt() == name);
        let Some(winner) = winner else { return };
        let plan = |(own, theirs): (&Tree, &Tree)| {
            Some(CatchUp { base: own.base_commit.clone(), merged: Some(theirs.head.clone()) })
        };
        let plans = self.task.trees().zip(winner.trees()).map(plan).collect();
        // It runs once nothing holds the task, and before anything else.
        self.task.unfinished = Some(Job::Take { attempt: winner.id, plans });
    }

    /// The worktrees now hold the winner's commits. Its agent mends them, if need be, from a brief.
    pub(super) fn took(&mut self, attempt: TaskId) {
        let Some(winner) = self.world.tasks.get(&attempt).cloned() else { return };
        self.note(format!("The work of task {attempt}, by {}, goes on.", winner.settings.agent));
        self.task.trees_mut().zip(winner.heads()).for_each(|(tree, head)| tree.head = head);
        let (step, guest) = (self.task.step, winner.settings.agent != self.task.settings.agent);
        if let StepKind::Fork { assignment, .. } =
            &mut Arc::make_mut(&mut self.task.flow).steps[step].kind
        {
            assignment.agent = guest.then(|| winner.settings.agent.clone());
        }
        self.task.progress.picked.insert(step);
        self.task.progress.consultation = None;
        self.shelve_conversation();
        self.task.conversation.opening = Opening::BriefIfNeeded;
        self.sign();
        self.task.summary.clone_from(&winner.summary);
        self.hand_on(winner.summary.clone());
        self.task.evidence.uncommitted = true;
        self.cancel_dependants();
        let cleans = self.world.policy.auto_clean;
        for id in std::mem::take(&mut self.task.progress.attempts).into_iter().filter(|_| cleans) {
            self.with(id, |attempt| {
                if attempt.task.phase() == Some(Phase::Ready) {
                    attempt.set_phase(Phase::TearingDown(0));
                }
            });
        }
    }
}
