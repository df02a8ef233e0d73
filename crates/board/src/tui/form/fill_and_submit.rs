//! Filling the form, and making a request of what was typed.

use super::choice_fields::RepoPicker;
use super::{BUDGET_HINT, CHECK_HINT, Form, MINUTES_HINT, PROMPT_HINT, SubmitAs};
use crate::form_prefill::FormValues;
use crate::tui::ApiRequest;
use crate::tui::screen::EventResult;
use crate::tui::text_field::TextField;
use inspan_core::budget::{Budget, to_micros};
use inspan_core::spec::CheckFlag;
use inspan_protocol::api::ScheduleEdit;
use inspan_protocol::api::{ScheduleRequest, TaskRequest};
use std::path::PathBuf;
use std::time::Duration;

impl Form {
    pub(super) fn fill(&mut self, values: FormValues) {
        self.prompt = TextField::new(&values.prompt, PROMPT_HINT, true);
        self.check = TextField::new(&values.check, CHECK_HINT, true);
        self.title = TextField::new(&values.title, "", false);
        self.budget = TextField::new(&values.budget, BUDGET_HINT, false);
        self.tokens = TextField::new(&values.tokens, "", false);
        self.minutes = TextField::new(&values.minutes, MINUTES_HINT, false);
        self.base = TextField::new(&values.base, "", false);
        self.repeat = TextField::new(&values.rule, "", false);
        self.zone = TextField::new(&values.zone, "", false);
        self.repos = RepoPicker::ticked(values.repos);
        self.agent = values.agent;
        self.flow = values.flow;
        self.pool = values.pool;
        self.land = values.land;
        self.original = Some(FormValues { attachments: values.attachments, ..self.values() });
    }

    pub(super) fn values(&self) -> FormValues {
        let typed_path = self.path.trimmed().map(PathBuf::from);
        FormValues {
            prompt: self.prompt.text(),
            check: self.check.text(),
            repos: self.repos.chosen.iter().cloned().chain(typed_path).collect(),
            agent: self.agent.clone(),
            flow: self.flow.clone(),
            pool: self.pool.clone(),
            land: self.land.clone(),
            title: self.title.text(),
            base: self.base.text(),
            budget: self.budget.text(),
            tokens: self.tokens.text(),
            minutes: self.minutes.text(),
            ..FormValues::default()
        }
    }

    /// The fields that were edited. The others are left out, because they may have been changed
    /// elsewhere since the form was opened.
    pub(super) fn changes(&self) -> TaskRequest {
        pub(super) fn changed<T: PartialEq>(now: T, before: T) -> Option<T> {
            (now != before).then_some(now)
        }
        let now = self.values();
        let before = self.original.clone().unwrap_or_default();
        let mut task = TaskRequest {
            prompt: changed(now.prompt, before.prompt),
            repos: changed(now.repos, before.repos).unwrap_or_default(),
            flow: changed(now.flow, before.flow).flatten(),
            title: changed(now.title, before.title).filter(|title| !title.trim().is_empty()),
            bases: changed(now.base, before.base)
                .iter()
                .flat_map(|bases| bases.split_whitespace())
                .map(Into::into)
                .collect(),
            detach: Vec::from_iter(self.detach.clone()),
            ..TaskRequest::default()
        };
        task.flags.agent = changed(now.agent, before.agent).flatten();
        task.flags.on = changed(now.pool, before.pool).flatten();
        task.flags.land =
            changed(now.land, before.land).flatten().and_then(|word| word.parse().ok());
        let amount = |now, before| changed(now, before).and_then(|text: String| positive(&text));
        task.flags.budget = Budget {
            micro_usd: amount(now.budget, before.budget).map(to_micros),
            tokens: amount(now.tokens, before.tokens).map(|tokens| tokens as u64),
            time: amount(now.minutes, before.minutes)
                .and_then(|minutes| Duration::try_from_secs_f64(60.0 * minutes).ok()),
        };
        task.flags.check = changed(now.check, before.check).map(|check| {
            if check.trim().is_empty() { CheckFlag::FromConfig } else { CheckFlag::Command(check) }
        });
        task
    }

    pub(super) fn submit(&self, adding: SubmitAs) -> EventResult {
        let is_draft = adding == SubmitAs::Draft;
        let mut amounts =
            [&self.budget, &self.tokens, &self.minutes].into_iter().filter_map(TextField::trimmed);
        if amounts.any(|text| positive(&text).is_none()) {
            return EventResult::Notice(
                "Give each limit as a number over 0, such as 2.50.".to_owned(),
            );
        }
        let Some(attachments) = shlex::split(&self.attach.text()) else {
            return EventResult::Notice(
                "A quote among the attachments is never closed.".to_owned(),
            );
        };
        if self.prompt.trimmed().is_none() {
            return EventResult::Notice("Say what the agent should do.".to_owned());
        }
        if self.values().repos.is_empty() {
            return EventResult::Notice(
                "Tick a repository with space, or give its path.".to_owned(),
            );
        }
        let rule = self.repeat.trimmed();
        if rule.is_some() && is_draft {
            return EventResult::Notice(
                "A draft cannot repeat: empty Repeat, or add the schedule with ctrl-s.".to_owned(),
            );
        }
        if rule.is_none() && self.needs_rule {
            return EventResult::Notice("Give the schedule a rule, under Repeat.".to_owned());
        }
        let attachments = attachments.into_iter().map(PathBuf::from).collect();
        let task = TaskRequest { attachments, paused: is_draft, ..self.changes() };
        EventResult::request(match (self.editing_task, rule) {
            (Some(id), _) => ApiRequest::Edit(id, task),
            (None, Some(cron)) if let Some(id) = self.editing_schedule => ApiRequest::EditSchedule(
                id,
                ScheduleEdit {
                    cron: Some(cron),
                    zone: self.zone.trimmed(),
                    task,
                    ..ScheduleEdit::default()
                },
            ),
            (None, Some(cron)) => ApiRequest::AddSchedule(ScheduleRequest {
                filter: None,
                goal: None,
                cron,
                zone: self.zone.trimmed(),
                task,
            }),
            (None, None) if adding == SubmitAs::Lead => ApiRequest::AddLead(task),
            (None, None) => ApiRequest::Add(task),
        })
    }
}

fn positive(text: &str) -> Option<f64> {
    let number: f64 = text.trim().trim_start_matches('$').parse().ok()?;
    (number > 0.0 && number.is_finite()).then_some(number)
}
