//! The form for a new task, a lead or a schedule, or for editing one.

mod choices;

use std::path::PathBuf;
use std::time::Duration;

use crate::Tone;
use inspan_core::budget::{Budget, to_micros};
use inspan_core::landing::LandMethod;
use inspan_core::spec::CheckFlag;
use inspan_core::{ScheduleId, TaskId};
use inspan_protocol::api::ScheduleEdit;
use inspan_protocol::api::{ScheduleRequest, TaskRequest};
use inspan_protocol::board::Catalog;
use inspan_protocol::view::ScheduleView;

use jiff::tz::TimeZone;
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use self::choices::{RepoPicker, strip};
use crate::form_values::FormValues;
use crate::tui::canvas::{Canvas, Line, Target, fit, left, top, wrap};
use crate::tui::field::Field;
use crate::tui::key::{Hint, Key, cycle_index, move_index};
use crate::tui::screen::{Next, Screen};
use crate::tui::task::TaskPage;
use crate::tui::{Data, Request, Subscription, dialog};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Prompt,
    Repos,
    Path,
    Agent,
    Flow,
    Pool,
    Check,
    Title,
    Budget,
    Tokens,
    Minutes,
    Base,
    Land,
    Attach,
    Detach,
    Repeat,
    Zone,
}

const PARTS: [(Part, &str); 17] = [
    (Part::Prompt, ""),
    (Part::Repos, "Repositories"),
    (Part::Path, "Another"),
    (Part::Agent, "Agent"),
    (Part::Flow, "Flow"),
    (Part::Pool, "Runs on"),
    (Part::Check, "Check"),
    (Part::Title, "Title"),
    (Part::Budget, "Budget"),
    (Part::Tokens, "Token budget"),
    (Part::Minutes, "Time limit"),
    (Part::Base, "Base"),
    (Part::Land, "Landing"),
    (Part::Attach, "Attachments"),
    (Part::Detach, "Remove"),
    (Part::Repeat, "Repeat"),
    (Part::Zone, "Time zone"),
];

/// The maximum height of the check field.
const CHECK_ROWS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Adding {
    Task,
    Draft,
    Lead,
}

pub(crate) struct Form {
    editing_task: Option<TaskId>,
    editing_schedule: Option<ScheduleId>,
    /// The draft's values as first shown, once it has been loaded.
    original: Option<FormValues>,
    /// Whether it was opened to add a schedule, and so needs a rule.
    needs_rule: bool,
    zone: Field,
    catalog: Catalog,
    focus: usize,
    prompt: Field,
    repos: RepoPicker,
    path: Field,
    agent: Option<String>,
    flow: Option<String>,
    pool: Option<String>,
    check: Field,
    title: Field,
    budget: Field,
    tokens: Field,
    minutes: Field,
    base: Field,
    land: Option<String>,
    attach: Field,
    /// The attachment to remove.
    detach: Option<String>,
    repeat: Field,
}

const PROMPT_HINT: &str = "Its first line becomes the title.";
const BUDGET_HINT: &str = "in dollars";
const MINUTES_HINT: &str = "in minutes";
const CHECK_HINT: &str = "a command that must pass; empty, the repository's";

impl Form {
    pub(crate) fn new(current_repo: Option<PathBuf>, zone: &TimeZone) -> Self {
        Self {
            editing_task: None,
            editing_schedule: None,
            original: None,
            needs_rule: false,
            zone: Field::new(zone.iana_name().unwrap_or_default(), "such as Europe/Lisbon", false),
            catalog: Catalog::default(),
            focus: 0,
            prompt: Field::new("", PROMPT_HINT, true),
            repos: RepoPicker::with_default(current_repo),
            path: Field::new("", "the path of a repository that is not offered", false),
            agent: None,
            flow: None,
            pool: None,
            check: Field::new("", CHECK_HINT, true),
            title: Field::new("", "", false),
            budget: Field::new("", BUDGET_HINT, false),
            tokens: Field::new("", "", false),
            minutes: Field::new("", MINUTES_HINT, false),
            base: Field::new("", "", false),
            land: None,
            detach: None,
            attach: Field::new("", "paths, as a shell would take them", false),
            repeat: Field::new("", "a rule such as @daily, to make it a schedule", false),
        }
    }

    pub(crate) fn new_schedule(current_repo: Option<PathBuf>, zone: &TimeZone) -> Self {
        Self { needs_rule: true, ..Self::new(current_repo, zone) }
    }

    pub(crate) fn editing(id: TaskId) -> Self {
        Self { editing_task: Some(id), ..Self::new(None, &TimeZone::UTC) }
    }

    pub(crate) fn editing_schedule(schedule: &ScheduleView) -> Self {
        let mut form = Self {
            editing_schedule: Some(schedule.id),
            ..Self::new_schedule(None, &TimeZone::UTC)
        };
        form.fill(schedule.into());
        form
    }

    fn attachments(&self) -> &[String] {
        self.original.as_ref().map_or(&[], |values| &values.attachments)
    }

    fn parts(&self) -> Vec<(Part, &'static str)> {
        let is_shown = |(part, _): &(Part, _)| match part {
            Part::Repeat => self.editing_task.is_none(),
            Part::Zone => self.needs_rule || self.repeat.trimmed().is_some(),
            Part::Title | Part::Budget | Part::Tokens | Part::Minutes | Part::Base | Part::Land => {
                self.editing_task.is_some()
            }
            Part::Detach => !self.attachments().is_empty(),
            Part::Pool => !self.catalog.pools.is_empty(),
            _ => true,
        };
        PARTS.into_iter().filter(is_shown).collect()
    }

    fn focused(&self) -> Part {
        self.parts().get(self.focus).map_or(Part::Prompt, |(part, _)| *part)
    }

    fn field(&mut self, part: Part) -> Option<&mut Field> {
        match part {
            Part::Prompt => Some(&mut self.prompt),
            Part::Path => Some(&mut self.path),
            Part::Check => Some(&mut self.check),
            Part::Attach => Some(&mut self.attach),
            Part::Repeat => Some(&mut self.repeat),
            Part::Title => Some(&mut self.title),
            Part::Budget => Some(&mut self.budget),
            Part::Tokens => Some(&mut self.tokens),
            Part::Minutes => Some(&mut self.minutes),
            Part::Base => Some(&mut self.base),
            Part::Zone => Some(&mut self.zone),
            Part::Repos | Part::Agent | Part::Flow | Part::Pool | Part::Land | Part::Detach => None,
        }
    }

    /// A field's options, and the index of the selected one. `None` stands for the default.
    fn options(&self, part: Part) -> (Vec<Option<String>>, usize) {
        let (names, current): (Vec<String>, _) = match part {
            Part::Agent => (self.catalog.agents.clone(), &self.agent),
            Part::Pool => (self.catalog.pools.clone(), &self.pool),
            Part::Land => (LandMethod::WORDS.iter().map(ToString::to_string).collect(), &self.land),
            Part::Detach => (self.attachments().to_vec(), &self.detach),
            _ => (self.catalog.flows.iter().map(|flow| flow.name.clone()).collect(), &self.flow),
        };
        let unlisted = current.clone().filter(|name| !names.contains(name));
        let default_option = (self.original.is_none() || part == Part::Detach).then_some(None);
        let options: Vec<_> =
            default_option.into_iter().chain(unlisted.into_iter().chain(names).map(Some)).collect();
        let place = options.iter().position(|option| option == current).unwrap_or(0);
        (options, place)
    }

    fn choose(&mut self, part: Part, index: usize) {
        let option = self.options(part).0.get(index).cloned().flatten();
        match part {
            Part::Repos => self.repos.toggle(index),
            Part::Agent => self.agent = option,
            Part::Flow => self.flow = option,
            Part::Pool => self.pool = option,
            Part::Land => self.land = option,
            Part::Detach => self.detach = option,
            _ => {}
        }
    }

    fn fill(&mut self, values: FormValues) {
        self.prompt = Field::new(&values.prompt, PROMPT_HINT, true);
        self.check = Field::new(&values.check, CHECK_HINT, true);
        self.title = Field::new(&values.title, "", false);
        self.budget = Field::new(&values.budget, BUDGET_HINT, false);
        self.tokens = Field::new(&values.tokens, "", false);
        self.minutes = Field::new(&values.minutes, MINUTES_HINT, false);
        self.base = Field::new(&values.base, "", false);
        self.repeat = Field::new(&values.rule, "", false);
        self.zone = Field::new(&values.zone, "", false);
        self.repos = RepoPicker::ticked(values.repos);
        self.agent = values.agent;
        self.flow = values.flow;
        self.pool = values.pool;
        self.land = values.land;
        self.original = Some(FormValues { attachments: values.attachments, ..self.values() });
    }

    fn values(&self) -> FormValues {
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
    fn changes(&self) -> TaskRequest {
        fn changed<T: PartialEq>(now: T, before: T) -> Option<T> {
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
            if check.trim().is_empty() { CheckFlag::Usual } else { CheckFlag::Command(check) }
        });
        task
    }

    fn submit(&self, adding: Adding) -> Next {
        let is_draft = adding == Adding::Draft;
        let mut amounts =
            [&self.budget, &self.tokens, &self.minutes].into_iter().filter_map(Field::trimmed);
        if amounts.any(|text| positive(&text).is_none()) {
            return Next::Notice("Give each limit as a number over 0, such as 2.50.".to_owned());
        }
        let Some(attachments) = shlex::split(&self.attach.text()) else {
            return Next::Notice("A quote among the attachments is never closed.".to_owned());
        };
        if self.prompt.trimmed().is_none() {
            return Next::Notice("Say what the agent should do.".to_owned());
        }
        if self.values().repos.is_empty() {
            return Next::Notice("Tick a repository with space, or give its path.".to_owned());
        }
        let rule = self.repeat.trimmed();
        if rule.is_some() && is_draft {
            return Next::Notice(
                "A draft cannot repeat: empty Repeat, or add the schedule with ctrl-s.".to_owned(),
            );
        }
        if rule.is_none() && self.needs_rule {
            return Next::Notice("Give the schedule a rule, under Repeat.".to_owned());
        }
        let attachments = attachments.into_iter().map(PathBuf::from).collect();
        let task = TaskRequest { attachments, paused: is_draft, ..self.changes() };
        Next::request(match (self.editing_task, rule) {
            (Some(id), _) => Request::Edit(id, task),
            (None, Some(cron)) if let Some(id) = self.editing_schedule => Request::EditSchedule(
                id,
                ScheduleEdit {
                    cron: Some(cron),
                    zone: self.zone.trimmed(),
                    task,
                    ..ScheduleEdit::default()
                },
            ),
            (None, Some(cron)) => Request::AddSchedule(ScheduleRequest {
                filter: None,
                goal: None,
                cron,
                zone: self.zone.trimmed(),
                task,
            }),
            (None, None) if adding == Adding::Lead => Request::AddLead(task),
            (None, None) => Request::Add(task),
        })
    }

    /// Draws the options of `part`, which is at `index` in the form.
    fn choices(&self, part: Part, index: usize, width: usize) -> Line {
        let (labels, place) = match part {
            Part::Repos => (self.repos.labels(), self.repos.cursor),
            _ => {
                let (options, place) = self.options(part);
                let label = |(at, option): (usize, Option<String>)| {
                    let mark = if at == place { '•' } else { ' ' };
                    format!(
                        "({mark}) {}",
                        option.as_deref().unwrap_or(if part == Part::Detach {
                            "nothing"
                        } else {
                            "usual"
                        })
                    )
                };
                (options.into_iter().enumerate().map(label).collect(), place)
            }
        };
        strip(&labels, place, index, index == self.focus, width)
    }

    /// A description of the option under the cursor.
    fn option_description(&self) -> Option<String> {
        match self.focused() {
            Part::Repos => self.repos.current().map(|repo| repo.display().to_string()),
            Part::Flow => {
                let name = self.flow.as_ref()?;
                self.catalog.flows.iter().find(|flow| flow.name == *name)?.description.clone()
            }
            _ => None,
        }
    }
}

impl Screen for Form {
    fn subscriptions(&self) -> Vec<Subscription> {
        match self.editing_task {
            Some(id) if self.original.is_none() => vec![Subscription::TaskToEdit(id)],
            _ => vec![Subscription::Catalog(self.repos.chosen.first().cloned())],
        }
    }

    /// An edit has no draft, because what it edits may change meanwhile.
    fn draft(&self) -> Option<(String, Option<String>)> {
        let is_new = self.editing_task.is_none() && self.editing_schedule.is_none();
        let texts = [&self.prompt, &self.check, &self.attach].map(Field::text);
        let draft = serde_json::to_string(&texts).ok().filter(|_| !texts.concat().is_empty());
        is_new
            .then(|| (if self.needs_rule { "new schedule" } else { "new task" }.to_owned(), draft))
    }

    fn restore(&mut self, draft: &str) {
        let texts: [String; 3] = serde_json::from_str(draft).unwrap_or_default();
        for (field, text) in
            [&mut self.prompt, &mut self.check, &mut self.attach].into_iter().zip(texts)
        {
            field.on_text_input(&Event::Paste(text), &[]);
        }
    }

    fn on_data(&mut self, data: Data) {
        match data {
            Data::Task(task) => self.fill(FormValues::from(&*task)),
            Data::Catalog(catalog) => {
                self.repos.offer(&catalog.repos);
                self.catalog = catalog;
            }
            _ => {}
        }
    }

    fn on_text_input(&mut self, event: &Event) -> bool {
        let part = self.focused();
        // A field with several lines needs the arrow keys itself.
        let reserved: &[Key] = match part {
            Part::Prompt => &[Key::Ctrl('s'), Key::Ctrl('d'), Key::Ctrl('l')],
            Part::Check if self.check.text().contains('\n') => {
                &[Key::Ctrl('s'), Key::Ctrl('d'), Key::Ctrl('l')]
            }
            _ => &[Key::Ctrl('s'), Key::Ctrl('d'), Key::Ctrl('l'), Key::Up, Key::Down],
        };
        let is_taken = self.field(part).is_some_and(|field| field.on_text_input(event, reserved));
        if self.path.trimmed().is_some() {
            self.repos.clear_default();
        }
        is_taken
    }

    fn key(&mut self, key: Key) -> Next {
        let part = self.focused();
        let count = self.parts().len();
        match key {
            Key::Ctrl('s') => return self.submit(Adding::Task),
            Key::Ctrl('d') => return self.submit(Adding::Draft),
            Key::Ctrl('l') => return self.submit(Adding::Lead),
            Key::Esc if self.changes().prompt.is_none() => return Next::Close,
            Key::Esc => return dialog::confirm_leaving("Leave, and lose what you have written?"),
            Key::Enter if part == Part::Prompt => self.prompt.break_line(),
            Key::Tab | Key::Down | Key::Enter | Key::Char('j') => {
                self.focus = cycle_index(self.focus, 1, count)
            }
            Key::BackTab | Key::Up | Key::Char('k') => {
                self.focus = cycle_index(self.focus, -1, count)
            }
            Key::Char(' ' | 'x') if part == Part::Repos => self.repos.toggle(self.repos.cursor),
            _ => match key.horizontal() {
                Some(by) if part == Part::Repos => self.repos.move_by(by),
                Some(by) => {
                    let (options, place) = self.options(part);
                    self.choose(part, move_index(place, by, options.len()));
                }
                None => {}
            },
        }
        Next::Handled
    }

    fn click(&mut self, target: Target) -> Next {
        if let Target::Item(index) | Target::Choice(index, _) = target {
            self.focus = index;
        }
        if let Target::Choice(index, option) = target {
            self.choose(self.parts()[index].0, option);
        }
        Next::Handled
    }

    fn on_success(&mut self, request: &Request, task: Option<TaskId>) -> Next {
        match (request, task) {
            (Request::Add(added) | Request::AddLead(added), Some(id)) if !added.paused => {
                Next::Replace(Box::new(TaskPage::new(id)))
            }
            (Request::Act(_) | Request::Schedule(..) | Request::Preview(..), _) => Next::Handled,
            _ => Next::Close,
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        // An accidental click on the header must not discard what was typed.
        canvas.targets.clear();
        let title = self
            .editing_task
            .map_or("What should the agent do?".to_owned(), |id| format!("Task {id}"));
        let check_width = usize::from(area.width).saturating_sub(17);
        let check_rows =
            wrap(Tone::Plain, &self.check.text(), check_width).len().clamp(1, CHECK_ROWS);
        let other_rows = self.parts().len() + check_rows + 1;
        let height = usize::from(area.height).saturating_sub(other_rows).clamp(3, 14);
        let place = top(&mut area, height);
        let tone = if self.focus == 0 { Tone::Active } else { Tone::Dim };
        canvas.targets.push((place, Target::Item(0)));
        let inside = canvas.boxed(place, &title, tone);
        self.prompt.draw(canvas, inside, self.focus == 0);
        top(&mut area, 1);
        for (index, (part, label)) in self.parts().iter().enumerate().skip(1) {
            let mut row = top(&mut area, if *part == Part::Check { check_rows } else { 1 });
            let has_focus = index == self.focus;
            let label =
                Line::of(if has_focus { Tone::Strong } else { Tone::Plain }, fit(label, 14));
            canvas.targets.push((row, Target::Item(index)));
            canvas.lines(left(&mut row, 16), [label.marked(has_focus)]);
            match self.field(*part) {
                Some(field) => field.draw(canvas, row, has_focus),
                None => canvas.lines(row, [self.choices(*part, index, row.width.into())]),
            }
        }
        let description = Line::of(Tone::Dim, self.option_description().unwrap_or_default());
        canvas.lines(area, [Line::default(), description.marked(false)]);
    }

    fn hints(&self) -> Vec<Hint> {
        let mut hints = match self.editing_task {
            Some(_) => vec![(Key::Ctrl('s'), "ctrl-s", "save")],
            None if self.editing_schedule.is_some() => vec![(Key::Ctrl('s'), "ctrl-s", "save")],
            None if self.needs_rule || self.repeat.trimmed().is_some() => {
                vec![(Key::Ctrl('s'), "ctrl-s", "add the schedule")]
            }
            None => vec![
                (Key::Ctrl('s'), "ctrl-s", "add"),
                (Key::Ctrl('d'), "ctrl-d", "draft"),
                (Key::Ctrl('l'), "ctrl-l", "lead"),
            ],
        };
        hints.extend([(Key::Tab, "tab", "next"), (Key::Esc, "esc", "back")]);
        let part = self.focused();
        if matches!(
            part,
            Part::Repos | Part::Agent | Part::Flow | Part::Pool | Part::Land | Part::Detach
        ) {
            hints.push((Key::Right, "←→", "choose"));
        }
        if part == Part::Repos {
            hints.push((Key::Char(' '), "space", "tick"));
        }
        hints
    }
}

fn positive(text: &str) -> Option<f64> {
    let number: f64 = text.trim().trim_start_matches('$').parse().ok()?;
    (number > 0.0 && number.is_finite()).then_some(number)
}
