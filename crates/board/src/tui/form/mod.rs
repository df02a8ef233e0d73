//! The form for a new task, a lead or a schedule, or for editing one.

mod choice_fields;
mod fill_and_submit;

use std::path::PathBuf;

use crate::ColourRole;
use inspan_core::landing::LandMethod;
use inspan_core::{ScheduleId, TaskId};
use inspan_protocol::board::NewTaskChoices;
use inspan_protocol::view::ScheduleView;

use jiff::tz::TimeZone;
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use self::choice_fields::{RepoPicker, strip};
use crate::form_prefill::FormValues;
use crate::tui::canvas::{Canvas, ClickTarget, Line, fit, left, top, wrap};
use crate::tui::key_event::{Key, KeyHint, cycle_index, move_index};
use crate::tui::screen::{EventResult, Screen};
use crate::tui::task::TaskPage;
use crate::tui::text_field::TextField;
use crate::tui::{ApiRequest, FetchedData, Subscription, dialog};

#[derive(Clone, Copy, PartialEq, Eq)]
enum FormField {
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

const PARTS: [(FormField, &str); 17] = [
    (FormField::Prompt, ""),
    (FormField::Repos, "Repositories"),
    (FormField::Path, "Another"),
    (FormField::Agent, "Agent"),
    (FormField::Flow, "Flow"),
    (FormField::Pool, "Runs on"),
    (FormField::Check, "Check"),
    (FormField::Title, "Title"),
    (FormField::Budget, "Budget"),
    (FormField::Tokens, "Token budget"),
    (FormField::Minutes, "Time limit"),
    (FormField::Base, "Base"),
    (FormField::Land, "Landing"),
    (FormField::Attach, "Attachments"),
    (FormField::Detach, "Remove"),
    (FormField::Repeat, "Repeat"),
    (FormField::Zone, "Time zone"),
];

/// The maximum height of the check field.
const CHECK_ROWS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum SubmitAs {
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
    zone: TextField,
    catalog: NewTaskChoices,
    focus: usize,
    prompt: TextField,
    repos: RepoPicker,
    path: TextField,
    agent: Option<String>,
    flow: Option<String>,
    pool: Option<String>,
    check: TextField,
    title: TextField,
    budget: TextField,
    tokens: TextField,
    minutes: TextField,
    base: TextField,
    land: Option<String>,
    attach: TextField,
    /// The attachment to remove.
    detach: Option<String>,
    repeat: TextField,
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
            zone: TextField::new(
                zone.iana_name().unwrap_or_default(),
                "such as Europe/Lisbon",
                false,
            ),
            catalog: NewTaskChoices::default(),
            focus: 0,
            prompt: TextField::new("", PROMPT_HINT, true),
            repos: RepoPicker::with_default(current_repo),
            path: TextField::new("", "the path of a repository that is not offered", false),
            agent: None,
            flow: None,
            pool: None,
            check: TextField::new("", CHECK_HINT, true),
            title: TextField::new("", "", false),
            budget: TextField::new("", BUDGET_HINT, false),
            tokens: TextField::new("", "", false),
            minutes: TextField::new("", MINUTES_HINT, false),
            base: TextField::new("", "", false),
            land: None,
            detach: None,
            attach: TextField::new("", "paths, as a shell would take them", false),
            repeat: TextField::new("", "a rule such as @daily, to make it a schedule", false),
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

    fn parts(&self) -> Vec<(FormField, &'static str)> {
        let is_shown = |(part, _): &(FormField, _)| match part {
            FormField::Repeat => self.editing_task.is_none(),
            FormField::Zone => self.needs_rule || self.repeat.trimmed().is_some(),
            FormField::Title
            | FormField::Budget
            | FormField::Tokens
            | FormField::Minutes
            | FormField::Base
            | FormField::Land => self.editing_task.is_some(),
            FormField::Detach => !self.attachments().is_empty(),
            FormField::Pool => !self.catalog.pools.is_empty(),
            _ => true,
        };
        PARTS.into_iter().filter(is_shown).collect()
    }

    fn focused(&self) -> FormField {
        self.parts().get(self.focus).map_or(FormField::Prompt, |(part, _)| *part)
    }

    fn field(&mut self, part: FormField) -> Option<&mut TextField> {
        match part {
            FormField::Prompt => Some(&mut self.prompt),
            FormField::Path => Some(&mut self.path),
            FormField::Check => Some(&mut self.check),
            FormField::Attach => Some(&mut self.attach),
            FormField::Repeat => Some(&mut self.repeat),
            FormField::Title => Some(&mut self.title),
            FormField::Budget => Some(&mut self.budget),
            FormField::Tokens => Some(&mut self.tokens),
            FormField::Minutes => Some(&mut self.minutes),
            FormField::Base => Some(&mut self.base),
            FormField::Zone => Some(&mut self.zone),
            FormField::Repos
            | FormField::Agent
            | FormField::Flow
            | FormField::Pool
            | FormField::Land
            | FormField::Detach => None,
        }
    }

    /// A field's options, and the index of the selected one. `None` stands for the default.
    fn options(&self, part: FormField) -> (Vec<Option<String>>, usize) {
        let (names, current): (Vec<String>, _) = match part {
            FormField::Agent => (self.catalog.agents.clone(), &self.agent),
            FormField::Pool => (self.catalog.pools.clone(), &self.pool),
            FormField::Land => {
                (LandMethod::WORDS.iter().map(ToString::to_string).collect(), &self.land)
            }
            FormField::Detach => (self.attachments().to_vec(), &self.detach),
            _ => (self.catalog.flows.iter().map(|flow| flow.name.clone()).collect(), &self.flow),
        };
        let unlisted = current.clone().filter(|name| !names.contains(name));
        let default_option = (self.original.is_none() || part == FormField::Detach).then_some(None);
        let options: Vec<_> =
            default_option.into_iter().chain(unlisted.into_iter().chain(names).map(Some)).collect();
        let place = options.iter().position(|option| option == current).unwrap_or(0);
        (options, place)
    }

    fn choose(&mut self, part: FormField, index: usize) {
        let option = self.options(part).0.get(index).cloned().flatten();
        match part {
            FormField::Repos => self.repos.toggle(index),
            FormField::Agent => self.agent = option,
            FormField::Flow => self.flow = option,
            FormField::Pool => self.pool = option,
            FormField::Land => self.land = option,
            FormField::Detach => self.detach = option,
            _ => {}
        }
    }

    /// Draws the options of `part`, which is at `index` in the form.
    fn choices(&self, part: FormField, index: usize, width: usize) -> Line {
        let (labels, place) = match part {
            FormField::Repos => (self.repos.labels(), self.repos.cursor),
            _ => {
                let (options, place) = self.options(part);
                let label = |(at, option): (usize, Option<String>)| {
                    let mark = if at == place { '•' } else { ' ' };
                    format!(
                        "({mark}) {}",
                        option.as_deref().unwrap_or(if part == FormField::Detach {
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
            FormField::Repos => self.repos.current().map(|repo| repo.display().to_string()),
            FormField::Flow => {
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
        let texts = [&self.prompt, &self.check, &self.attach].map(TextField::text);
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

    fn on_data(&mut self, data: FetchedData) {
        match data {
            FetchedData::Task(task) => self.fill(FormValues::from(&*task)),
            FetchedData::Catalog(catalog) => {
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
            FormField::Prompt => &[Key::Ctrl('s'), Key::Ctrl('d'), Key::Ctrl('l')],
            FormField::Check if self.check.text().contains('\n') => {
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

    fn key(&mut self, key: Key) -> EventResult {
        let part = self.focused();
        let count = self.parts().len();
        match key {
            Key::Ctrl('s') => return self.submit(SubmitAs::Task),
            Key::Ctrl('d') => return self.submit(SubmitAs::Draft),
            Key::Ctrl('l') => return self.submit(SubmitAs::Lead),
            Key::Esc if self.changes().prompt.is_none() => return EventResult::Close,
            Key::Esc => return dialog::confirm_leaving("Leave, and lose what you have written?"),
            Key::Enter if part == FormField::Prompt => self.prompt.break_line(),
            Key::Tab | Key::Down | Key::Enter | Key::Char('j') => {
                self.focus = cycle_index(self.focus, 1, count)
            }
            Key::BackTab | Key::Up | Key::Char('k') => {
                self.focus = cycle_index(self.focus, -1, count)
            }
            Key::Char(' ' | 'x') if part == FormField::Repos => {
                self.repos.toggle(self.repos.cursor)
            }
            _ => match key.horizontal() {
                Some(by) if part == FormField::Repos => self.repos.move_by(by),
                Some(by) => {
                    let (options, place) = self.options(part);
                    self.choose(part, move_index(place, by, options.len()));
                }
                None => {}
            },
        }
        EventResult::Handled
    }

    fn click(&mut self, target: ClickTarget) -> EventResult {
        if let ClickTarget::Item(index) | ClickTarget::Choice(index, _) = target {
            self.focus = index;
        }
        if let ClickTarget::Choice(index, option) = target {
            self.choose(self.parts()[index].0, option);
        }
        EventResult::Handled
    }

    fn on_success(&mut self, request: &ApiRequest, task: Option<TaskId>) -> EventResult {
        match (request, task) {
            (ApiRequest::Add(added) | ApiRequest::AddLead(added), Some(id)) if !added.paused => {
                EventResult::Replace(Box::new(TaskPage::new(id)))
            }
            (ApiRequest::Act(_) | ApiRequest::Schedule(..) | ApiRequest::Preview(..), _) => {
                EventResult::Handled
            }
            _ => EventResult::Close,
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
            wrap(ColourRole::Plain, &self.check.text(), check_width).len().clamp(1, CHECK_ROWS);
        let other_rows = self.parts().len() + check_rows + 1;
        let height = usize::from(area.height).saturating_sub(other_rows).clamp(3, 14);
        let place = top(&mut area, height);
        let colour = if self.focus == 0 { ColourRole::Active } else { ColourRole::Dim };
        canvas.targets.push((place, ClickTarget::Item(0)));
        let inside = canvas.boxed(place, &title, colour);
        self.prompt.draw(canvas, inside, self.focus == 0);
        top(&mut area, 1);
        for (index, (part, label)) in self.parts().iter().enumerate().skip(1) {
            let mut row = top(&mut area, if *part == FormField::Check { check_rows } else { 1 });
            let has_focus = index == self.focus;
            let label = Line::of(
                if has_focus { ColourRole::Strong } else { ColourRole::Plain },
                fit(label, 14),
            );
            canvas.targets.push((row, ClickTarget::Item(index)));
            canvas.lines(left(&mut row, 16), [label.marked(has_focus)]);
            match self.field(*part) {
                Some(field) => field.draw(canvas, row, has_focus),
                None => canvas.lines(row, [self.choices(*part, index, row.width.into())]),
            }
        }
        let description = Line::of(ColourRole::Dim, self.option_description().unwrap_or_default());
        canvas.lines(area, [Line::default(), description.marked(false)]);
    }

    fn hints(&self) -> Vec<KeyHint> {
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
            FormField::Repos
                | FormField::Agent
                | FormField::Flow
                | FormField::Pool
                | FormField::Land
                | FormField::Detach
        ) {
            hints.push((Key::Right, "←→", "choose"));
        }
        if part == FormField::Repos {
            hints.push((Key::Char(' '), "space", "tick"));
        }
        hints
    }
}
