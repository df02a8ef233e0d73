//! A new task or schedule, or a draft that is being edited.

mod choices;

use std::path::PathBuf;

use crate::Tone;
use inspan_core::{CheckFlag, TaskId};
use inspan_protocol::api::{ScheduleRequest, TaskRequest};
use inspan_protocol::board::Catalog;
use inspan_protocol::view::TaskView;
use jiff::tz::TimeZone;
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use self::choices::{Repos, strip};
use crate::tui::canvas::{Canvas, Line, Target, fit, left, top, wrap};
use crate::tui::field::Field;
use crate::tui::key::{Hint, Key, moved, turned};
use crate::tui::screen::{Next, Screen};
use crate::tui::task::TaskPage;
use crate::tui::{Data, Request, Want};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Prompt,
    Repos,
    Path,
    Agent,
    Flow,
    Pool,
    Check,
    Attach,
    Repeat,
}

const PARTS: [(Part, &str); 9] = [
    (Part::Prompt, ""),
    (Part::Repos, "Repositories"),
    (Part::Path, "Another"),
    (Part::Agent, "Agent"),
    (Part::Flow, "Flow"),
    (Part::Pool, "Runs on"),
    (Part::Check, "Check"),
    (Part::Attach, "Attachments"),
    (Part::Repeat, "Repeat"),
];

/// The most rows that the check's lines take.
const CHECK_ROWS: usize = 4;

/// What the fields that a draft fills in hold.
#[derive(Clone, Default)]
struct Values {
    prompt: String,
    check: String,
    repos: Vec<PathBuf>,
    agent: Option<String>,
    flow: Option<String>,
    pool: Option<String>,
}

pub(crate) struct Form {
    edits: Option<TaskId>,
    /// A draft's fields as they were first shown, once it has been read.
    original: Option<Values>,
    /// Whether it was opened to add a schedule, and so needs a rule.
    needs_rule: bool,
    zone: Option<String>,
    catalog: Catalog,
    focus: usize,
    prompt: Field,
    repos: Repos,
    path: Field,
    agent: Option<String>,
    flow: Option<String>,
    pool: Option<String>,
    check: Field,
    attach: Field,
    repeat: Field,
}

const PROMPT_HINT: &str = "Its first line becomes the title.";
const CHECK_HINT: &str = "a command that must pass; empty, the repository's";

impl Form {
    pub(crate) fn new(here: Option<PathBuf>, zone: &TimeZone) -> Self {
        Self {
            edits: None,
            original: None,
            needs_rule: false,
            zone: zone.iana_name().map(str::to_owned),
            catalog: Catalog::default(),
            focus: 0,
            prompt: Field::new("", PROMPT_HINT, true),
            repos: Repos::guessed(here),
            path: Field::new("", "the path of a repository that is not offered", false),
            agent: None,
            flow: None,
            pool: None,
            check: Field::new("", CHECK_HINT, true),
            attach: Field::new("", "paths, as a shell would take them", false),
            repeat: Field::new("", "a rule such as @daily, to make it a schedule", false),
        }
    }

    pub(crate) fn new_schedule(here: Option<PathBuf>, zone: &TimeZone) -> Self {
        Self { needs_rule: true, ..Self::new(here, zone) }
    }

    pub(crate) fn editing(id: TaskId) -> Self {
        Self { edits: Some(id), ..Self::new(None, &TimeZone::UTC) }
    }

    fn parts(&self) -> Vec<(Part, &'static str)> {
        let is_shown = |(part, _): &(Part, _)| match part {
            Part::Repeat => self.edits.is_none(),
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
            Part::Repos | Part::Agent | Part::Flow | Part::Pool => None,
        }
    }

    /// What there is to choose among, and where the cursor is. `None` is whatever is usual.
    fn options(&self, part: Part) -> (Vec<Option<String>>, usize) {
        let (names, current): (Vec<String>, _) = match part {
            Part::Agent => (self.catalog.agents.clone(), &self.agent),
            Part::Pool => (self.catalog.pools.clone(), &self.pool),
            _ => (self.catalog.flows.iter().map(|flow| flow.name.clone()).collect(), &self.flow),
        };
        let own = current.clone().filter(|name| !names.contains(name));
        let usual = self.edits.is_none().then_some(None);
        let options: Vec<_> =
            usual.into_iter().chain(own.into_iter().chain(names).map(Some)).collect();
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
            _ => {}
        }
    }

    fn fill(&mut self, task: &TaskView) {
        self.prompt = Field::new(&task.prompt, PROMPT_HINT, true);
        self.check = Field::new(task.check.as_deref().unwrap_or_default(), CHECK_HINT, true);
        self.repos = Repos::ticked(task.row.repos.iter().map(|repo| repo.path.clone()).collect());
        (self.agent, self.flow) = (Some(task.row.agent.clone()), Some(task.row.flow.clone()));
        self.pool.clone_from(&task.row.pool);
        self.edits = Some(task.row.id);
        self.original = Some(self.values());
    }

    fn values(&self) -> Values {
        let typed = self.path.trimmed().map(PathBuf::from);
        Values {
            prompt: self.prompt.text(),
            check: self.check.text(),
            repos: self.repos.chosen.iter().cloned().chain(typed).collect(),
            agent: self.agent.clone(),
            flow: self.flow.clone(),
            pool: self.pool.clone(),
        }
    }

    /// Only what is not as it was first shown, as the rest may have been changed elsewhere since.
    fn changes(&self) -> TaskRequest {
        fn changed<T: PartialEq>(now: T, was: T) -> Option<T> {
            (now != was).then_some(now)
        }
        let (now, was) = (self.values(), self.original.clone().unwrap_or_default());
        let mut task = TaskRequest {
            prompt: changed(now.prompt, was.prompt),
            repos: changed(now.repos, was.repos).unwrap_or_default(),
            flow: changed(now.flow, was.flow).flatten(),
            ..TaskRequest::default()
        };
        task.flags.agent = changed(now.agent, was.agent).flatten();
        task.flags.on = changed(now.pool, was.pool).flatten();
        task.flags.check = changed(now.check, was.check).map(|check| {
            if check.trim().is_empty() { CheckFlag::Usual } else { CheckFlag::Command(check) }
        });
        task
    }

    fn submit(&self, is_draft: bool) -> Next {
        let Some(attachments) = shlex::split(&self.attach.text()) else {
            return Next::Say("A quote among the attachments is never closed.".to_owned());
        };
        if self.prompt.trimmed().is_none() {
            return Next::Say("Say what the agent should do.".to_owned());
        }
        if self.values().repos.is_empty() {
            return Next::Say("Tick a repository with space, or give its path.".to_owned());
        }
        let rule = self.repeat.trimmed();
        if rule.is_some() && is_draft {
            return Next::Say(
                "A draft cannot repeat: empty Repeat, or add the schedule with ctrl-s.".to_owned(),
            );
        }
        if rule.is_none() && self.needs_rule {
            return Next::Say("Give the schedule a rule, under Repeat.".to_owned());
        }
        let attachments = attachments.into_iter().map(PathBuf::from).collect();
        let task = TaskRequest { attachments, paused: is_draft, ..self.changes() };
        Next::request(match (self.edits, rule) {
            (Some(id), _) => Request::Edit(id, task),
            (None, Some(cron)) => Request::AddSchedule(ScheduleRequest {
                filter: None,
                cron,
                zone: self.zone.clone(),
                task,
            }),
            (None, None) => Request::Add(task),
        })
    }

    /// The options of a part, which is at `index` in the form.
    fn choices(&self, part: Part, index: usize, width: usize) -> Line {
        let (labels, place) = match part {
            Part::Repos => (self.repos.labels(), self.repos.cursor),
            _ => {
                let (options, place) = self.options(part);
                let label = |(at, it): (usize, Option<String>)| {
                    let mark = if at == place { '•' } else { ' ' };
                    format!("({mark}) {}", it.as_deref().unwrap_or("usual"))
                };
                (options.into_iter().enumerate().map(label).collect(), place)
            }
        };
        strip(&labels, place, index, index == self.focus, width)
    }

    /// More about the option that the cursor is on.
    fn about(&self) -> Option<String> {
        match self.focused() {
            Part::Repos => self.repos.current().map(|repo| repo.display().to_string()),
            Part::Flow => self
                .catalog
                .flows
                .iter()
                .find(|it| Some(&it.name) == self.flow.as_ref())?
                .description
                .clone(),
            _ => None,
        }
    }
}

impl Screen for Form {
    fn wants(&self) -> Vec<Want> {
        match self.edits {
            Some(id) if self.original.is_none() => vec![Want::Task(id)],
            _ => vec![Want::Catalog(self.repos.chosen.first().cloned())],
        }
    }

    fn take(&mut self, data: Data) {
        match data {
            Data::Task(task) => self.fill(&task),
            Data::Catalog(catalog) => {
                self.repos.offer(&catalog.repos);
                self.catalog = catalog;
            }
            _ => {}
        }
    }

    fn typed(&mut self, event: &Event) -> bool {
        let part = self.focused();
        // A field with lines keeps the arrows for them.
        let spared: &[Key] = match part {
            Part::Prompt => &[Key::Ctrl('s'), Key::Ctrl('d')],
            Part::Check if self.check.text().contains('\n') => &[Key::Ctrl('s'), Key::Ctrl('d')],
            _ => &[Key::Ctrl('s'), Key::Ctrl('d'), Key::Up, Key::Down],
        };
        let is_taken = self.field(part).is_some_and(|field| field.typed(event, spared));
        if self.path.trimmed().is_some() {
            self.repos.drop_guess();
        }
        is_taken
    }

    fn key(&mut self, key: Key) -> Next {
        let (part, count) = (self.focused(), self.parts().len());
        match key {
            Key::Ctrl('s') => return self.submit(false),
            Key::Ctrl('d') => return self.submit(true),
            Key::Esc if self.changes().prompt.is_none() => return Next::Close,
            Key::Esc => return Next::confirm_leaving("Leave, and lose what you have written?"),
            Key::Enter if part == Part::Prompt => self.prompt.break_line(),
            Key::Tab | Key::Down | Key::Enter | Key::Char('j') => {
                self.focus = turned(self.focus, 1, count)
            }
            Key::BackTab | Key::Up | Key::Char('k') => self.focus = turned(self.focus, -1, count),
            Key::Char(' ' | 'x') if part == Part::Repos => self.repos.toggle(self.repos.cursor),
            _ => match key.turn() {
                Some(by) if part == Part::Repos => self.repos.move_by(by),
                Some(by) => {
                    let (options, place) = self.options(part);
                    self.choose(part, moved(place, by, options.len()));
                }
                None => {}
            },
        }
        Next::Stay
    }

    fn click(&mut self, target: Target) -> Next {
        if let Target::Item(index) | Target::Choice(index, _) = target {
            self.focus = index;
        }
        if let Target::Choice(index, option) = target {
            self.choose(self.parts()[index].0, option);
        }
        Next::Stay
    }

    fn granted(&mut self, request: &Request, task: Option<TaskId>) -> Next {
        match (request, task) {
            (Request::Add(added), Some(id)) if !added.paused => {
                Next::Replace(Box::new(TaskPage::new(id)))
            }
            (Request::Add(_) | Request::Edit(..) | Request::AddSchedule(_), _) => Next::Close,
            (Request::Act(_) | Request::Schedule(..), _) => Next::Stay,
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        // A stray click on the header must not lose what has been written.
        canvas.targets.clear();
        let title =
            self.edits.map_or("What should the agent do?".to_owned(), |id| format!("Task {id}"));
        let check_rows =
            wrap(Tone::Plain, &self.check.text(), usize::from(area.width).saturating_sub(17))
                .len()
                .clamp(1, CHECK_ROWS);
        let height = usize::from(area.height)
            .saturating_sub(PARTS.len() + check_rows + usize::from(!self.catalog.pools.is_empty()))
            .clamp(3, 14);
        let (place, tone) =
            (top(&mut area, height), if self.focus == 0 { Tone::Active } else { Tone::Dim });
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
        canvas.lines(
            area,
            [Line::default(), Line::of(Tone::Dim, self.about().unwrap_or_default()).marked(false)],
        );
    }

    fn hints(&self) -> Vec<Hint> {
        let mut hints = match self.edits {
            Some(_) => vec![(Key::Ctrl('s'), "ctrl-s", "save")],
            None if self.needs_rule || self.repeat.trimmed().is_some() => {
                vec![(Key::Ctrl('s'), "ctrl-s", "add the schedule")]
            }
            None => vec![(Key::Ctrl('s'), "ctrl-s", "add"), (Key::Ctrl('d'), "ctrl-d", "draft")],
        };
        hints.extend([(Key::Tab, "tab", "next"), (Key::Esc, "esc", "back")]);
        let part = self.focused();
        if matches!(part, Part::Repos | Part::Agent | Part::Flow | Part::Pool) {
            hints.push((Key::Right, "←→", "choose"));
        }
        hints.extend((part == Part::Repos).then_some((Key::Char(' '), "space", "tick")));
        hints
    }
}
