//! The wording of the asks that `decide` opens.

use super::editor::Editor;
use crate::{
    Budget, Cause, CommitId, Course, Grant, GrantKind, Landing, Spent, UNKNOWN_AGENT, text,
};

impl Editor<'_> {
    pub(super) fn ask_about(&mut self, cause: Cause) {
        if cause == Cause::MergedEarly {
            self.withdraw(|open| matches!(open, Cause::Approval { .. }));
        }
        let task = &self.task;
        let (question, detail) = match &cause {
            Cause::Pick => return self.ask_to_pick(),
            Cause::WorkerUnknown => return self.ask_about_worker(),
            Cause::NoAttemptPassed => return self.ask_about_failed_attempts(),
            Cause::BaseFails => return self.ask_about_base(),
            Cause::StillRed => return self.ask_about_red(),
            Cause::Trust => return self.ask_for_trust(),
            Cause::OverBudget => return self.ask_about_budget(),
            Cause::MergedEarly => {
                let detail = "`retry` goes on, and opens another pull request for the rest; `done` leaves that in the saved workspace.";
                (
                    "Its pull request was merged without its newest work.".to_owned(),
                    Some(detail.to_owned()),
                )
            }
            Cause::Unreachable => {
                let why = task.outside.trouble.as_ref().map_or("", |trouble| &trouble.message);
                let detail = format!("With another token in your shell: inspan retry {}", task.id);
                (format!("inspan cannot read from the forge or the tracker: {why}."), Some(detail))
            }
            Cause::Proceed => {
                let last = task.progress.summaries.last();
                let what = last.map_or("the work so far".to_owned(), |(step, _)| {
                    format!("the result of `{}`", task.flow.steps[*step].name)
                });
                (format!("Go on with {what}?"), last.map(|(_, said)| said.clone()))
            }
            Cause::Approval { heads } => (self.approval(heads), task.summary.clone()),
            Cause::NoRepo => ("It has no repository. Which is it for?".to_owned(), None),
            Cause::NoProfile => match task.settings.agent.as_str() {
                UNKNOWN_AGENT => (
                    "Which CLI it ran on was not recorded. Which agent is to go on?".to_owned(),
                    None,
                ),
                agent => (
                    format!("It ran on {agent}, which has no profile. Which agent is to go on?"),
                    Some(format!("It also goes on once the config has [agents.{agent}].")),
                ),
            },
            Cause::Adrift => {
                let question = "The lead stopped without finishing, waiting or asking, though it was reminded.";
                (question.to_owned(), task.summary.clone())
            }
            Cause::OverDailyBudget => {
                let budget =
                    Budget { micro_usd: self.world.policy.daily_budget, ..Budget::default() };
                let detail =
                    "`retry` grants as much again today. Otherwise every task goes on at midnight.";
                (
                    format!("The daily budget of {} is used up.", budget.describe()),
                    Some(detail.to_owned()),
                )
            }
            Cause::DependencyCancelled(other) if task.order.stack_on == Some(*other) => {
                let question =
                    format!("Task {other}, which this one is stacked on, will not land.");
                let detail = format!(
                    "`retry` reopens task {other} if it was cancelled; `start` goes on without its changes."
                );
                (question, Some(detail))
            }
            Cause::DependencyCancelled(other)
                if self.world.tasks.get(other).is_some_and(|task| task.course == Course::Done) =>
            {
                let question = format!("Task {other}, which this one comes after, did not land.");
                let detail = format!(
                    "`start` goes on without its work; `inspan edit {} --stack-on {other} --land none` builds on it.",
                    task.id
                );
                (question, Some(detail))
            }
            Cause::DependencyCancelled(other) => {
                let question = format!("Task {other}, which this one comes after, was cancelled.");
                let detail = format!("`retry` reopens task {other}; `start` goes on without it.");
                (question, Some(detail))
            }
            // `HostUnknown`: every other ask is worded where its cause is found.
            _ => {
                let host = task.run().and_then(|run| run.host.as_ref());
                let pid = host.map_or_else(String::new, |host| format!(" (pid {})", host.pid));
                let question =
                    format!("The run's host{pid} neither answers nor is known to be dead.");
                let detail =
                    "`retry` ends it if it can, and resumes the task once it is proven dead.";
                (question, Some(detail.to_owned()))
            }
        };
        self.ask(cause, question, detail);
    }

    fn ask_for_trust(&mut self) {
        let needs: Vec<&Grant> = self.world.untrusted(&self.task).collect();
        let question = match needs.iter().any(|need| need.kind == GrantKind::Flow) {
            true => "Trust this, from the repository's .inspan folder?".to_owned(),
            false => format!(
                "Trust {} from the repository's .inspan/config.toml?",
                text::count(needs.len(), "command")
            ),
        };
        let lines = needs
            .iter()
            .map(|need| format!("{} in {}: {}", need.kind, need.repo.display(), need.text));
        let detail = lines.collect::<Vec<_>>().join("\n");
        self.ask_in_full(Cause::Trust, question, Some(detail));
    }

    fn ask_about_budget(&mut self) {
        let task = &self.task;
        let (budget, spent) = (task.settings.budget, task.spent(self.now));
        let used = Budget {
            micro_usd: budget.micro_usd.and(Some(spent.micro_usd)),
            tokens: budget.tokens.and(Some(spent.tokens)),
            time: budget.time.and(Some(spent.time)),
        };
        let again =
            if task.forgiven == Spent::default() { "" } else { ", granted more than once," };
        let question = format!(
            "Its budget of {}{again} is used up: it has spent {}.",
            budget.describe(),
            used.describe()
        );
        let detail = format!(
            "`retry` grants as much again; `inspan edit {}` with --budget, --token-budget or \
             --time-limit sets another.",
            task.id
        );
        self.ask(Cause::OverBudget, question, Some(detail));
    }

    /// The proposal, with the evidence for it.
    fn approval(&self, heads: &[CommitId]) -> String {
        let (task, proposal) = (&self.task, self.proposal(heads));
        let evidence = match task.settings.check_line() {
            Some(check) if task.next_check().is_some() => {
                format!("`{}` has yet to run on it.", text::subject(&check))
            }
            Some(check) => format!("`{}` passed.", text::subject(&check)),
            None => "There is no check, so nothing has tested it.".to_owned(),
        };
        let is_reviewed = task.evidence.reviewed.values().any(|it| *it == task.heads());
        let review = match (is_reviewed, task.evidence.is_overruled) {
            (false, _) => "",
            (true, false) => " The reviewer approves.",
            (true, true) => " You overruled the reviewer.",
        };
        format!("{proposal} {evidence}{review}")
    }

    /// What an approval of `heads` leads to, as a question.
    pub(super) fn proposal(&self, heads: &[CommitId]) -> String {
        let (task, heads) = (&self.task, text::commits(heads));
        match task.settings.land {
            Landing::None => format!("Accept {heads}, and keep it on its branch?"),
            Landing::Pr => {
                let merging = if task.settings.pull.merge.is_some() {
                    ", to be merged once it is green"
                } else {
                    ""
                };
                match task.open_pulls().next() {
                    Some((_, pull)) if !task.trees().any(|it| it.needs_push()) => {
                        format!("Go on with {heads} in {}{merging}?", pull.url)
                    }
                    Some((_, pull)) => format!("Push {heads} to {}{merging}?", pull.url),
                    None => format!(
                        "Push {heads}, and open a pull request on {}{merging}?",
                        task.bases()
                    ),
                }
            }
            _ => format!("Land {heads} on {}?", task.bases()),
        }
    }
}
