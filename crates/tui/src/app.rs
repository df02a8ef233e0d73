//! The board as a whole: which screen is up, what lies over it, and the header and footer.

use std::path::PathBuf;

use inspan_board::Tone;
use inspan_core::{Refusal, TaskId};
use inspan_protocol::api::Action;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::layout::{Margin, Rect};
use ratatui::style::{Color, Style};

use crate::agents::Agents;
use crate::canvas::{Canvas, Line, Target, bottom, flow, wrap};
use crate::form::Form;
use crate::help::Help;
use crate::home::Home;
use crate::key::{Hint, Key, turned};
use crate::prompt::{Confirm, Prompt};
use crate::schedules::Schedules;
use crate::{Data, Effect, Request, Want};

const PAGES: [&str; 3] = ["Board", "Schedules", "Agents"];

/// A screen, or something that lies over one.
pub(crate) trait Screen {
    fn key(&mut self, key: Key) -> Next;
    fn draw(&mut self, canvas: &mut Canvas, area: Rect);
    /// The most useful first.
    fn hints(&self) -> Vec<Hint>;

    fn wants(&self) -> Vec<Want> {
        Vec::new()
    }

    fn take(&mut self, _: Data) {}

    fn click(&mut self, _: Target) -> Next {
        Next::Stay
    }

    /// Whether a field has taken the event as text. It is offered to `key` if not.
    fn typed(&mut self, _: &Event) -> bool {
        false
    }

    /// What was written in a prompt that this screen opened with [`Next::Write`].
    fn written(&mut self, _: String) -> Next {
        Next::Stay
    }

    /// Its request has been granted, and was about this task.
    fn granted(&mut self, _: Option<TaskId>) -> Next {
        Next::Stay
    }

    /// Whether it covers only part of the screen under it.
    fn is_overlay(&self) -> bool {
        false
    }
}

/// What a screen makes of a key.
pub(crate) enum Next {
    Stay,
    /// The key means nothing to it.
    Pass,
    Do(Effect),
    Open(Box<dyn Screen>),
    Close,
    Replace(Box<dyn Screen>),
    /// Closes, and gives the text to the screen under it.
    Write(String),
    NewTask,
    Say(String),
}

impl Next {
    pub(crate) fn request(request: Request) -> Self {
        Self::Do(Effect::Request(Box::new(request)))
    }

    pub(crate) fn act(action: Action) -> Self {
        Self::request(Request::Act(action))
    }

    pub(crate) fn open(screen: impl Screen + 'static) -> Self {
        Self::Open(Box::new(screen))
    }

    pub(crate) fn confirm(question: String, request: Request) -> Self {
        Self::open(Confirm::new(question, Some(request)))
    }

    /// Asks for words, and makes a request of them.
    pub(crate) fn prompt(
        title: String,
        action: impl Fn(String) -> Option<Action> + 'static,
    ) -> Self {
        Self::open(Prompt::new(title, "", move |text| action(text).map_or(Next::Stay, Next::act)))
    }

    pub(crate) fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        if matches!(self, Self::Pass) { other() } else { self }
    }
}

pub struct App {
    pages: [Box<dyn Screen>; 3],
    page: usize,
    /// What lies over that page, the topmost last.
    stack: Vec<Box<dyn Screen>>,
    /// While a request is under way: how many screens lay over the page when it was made.
    asked_at: Option<usize>,
    notice: Option<(Tone, String)>,
    /// `None` while the daemon is away.
    open_asks: Option<usize>,
    targets: Vec<(Rect, Target)>,
    zone: TimeZone,
    has_colour: bool,
    /// The repository that the board was opened in.
    here: Option<PathBuf>,
}

impl App {
    pub fn new(zone: TimeZone, has_colour: bool, here: Option<PathBuf>) -> Self {
        Self {
            pages: [Box::<Home>::default(), Box::<Schedules>::default(), Box::<Agents>::default()],
            page: 0,
            stack: Vec::new(),
            asked_at: None,
            notice: None,
            open_asks: Some(0),
            targets: Vec::new(),
            zone,
            has_colour,
            here,
        }
    }

    /// Where in the stack the screen that fills the terminal is, if it is not the page.
    fn base(&self) -> Option<usize> {
        self.stack.iter().rposition(|screen| !screen.is_overlay())
    }

    fn topmost(&mut self) -> &mut dyn Screen {
        self.stack.last_mut().unwrap_or(&mut self.pages[self.page]).as_mut()
    }

    pub fn wants(&self) -> Vec<Want> {
        self.base().map_or(&self.pages[self.page], |base| &self.stack[base]).wants()
    }

    /// What is no longer wanted is dropped.
    pub fn take(&mut self, want: &Want, data: Result<Data, Refusal>) {
        match (data, self.base()) {
            _ if !self.wants().contains(want) => {}
            (Ok(data), Some(base)) => self.stack[base].take(data),
            (Ok(data), None) => self.pages[self.page].take(data),
            (Err(refusal), _) => self.complain(&refusal),
        }
    }

    /// `None` says that the daemon is away.
    pub fn set_open_asks(&mut self, open_asks: Option<usize>) {
        self.open_asks = open_asks;
    }

    /// What was typed for a request that is refused stays where it is.
    pub fn answered(&mut self, answer: Result<Option<TaskId>, Refusal>) {
        let is_still_there = self.asked_at.take() == Some(self.stack.len());
        match answer {
            Ok(task) if is_still_there => {
                let was_overlay = self.topmost().is_overlay();
                let next = self.topmost().granted(task);
                self.follow(next);
                if was_overlay {
                    let next = self.topmost().granted(task);
                    self.follow(next);
                }
            }
            Ok(_) => {}
            Err(refusal) => self.complain(&refusal),
        }
    }

    pub fn complain(&mut self, refusal: &Refusal) {
        self.notice = Some((Tone::Bad, format!("{}; {}", refusal.message, refusal.remedy)));
    }

    pub fn event(&mut self, event: &Event) -> Option<Effect> {
        let target = match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => return None,
            Event::Key(key) if Key::of(*key) == Key::Ctrl('c') => return Some(Effect::Quit),
            Event::Key(key) if Key::of(*key) == Key::Ctrl('z') => return Some(Effect::Suspend),
            Event::Key(_) | Event::Paste(_) if self.topmost().typed(event) => None,
            Event::Key(key) => Some(Target::Key(Key::of(*key))),
            Event::Mouse(mouse) => Some(match mouse.kind {
                MouseEventKind::ScrollDown => Target::Key(Key::Down),
                MouseEventKind::ScrollUp => Target::Key(Key::Up),
                MouseEventKind::Down(MouseButton::Left) => {
                    let is_under = |(area, _): &&(Rect, Target)| {
                        area.contains((mouse.column, mouse.row).into())
                    };
                    self.targets.iter().rfind(is_under)?.1
                }
                _ => return None,
            }),
            _ => return None,
        };
        self.notice = None;
        let next = match target? {
            Target::Key(key) => self.topmost().key(key).or_else(|| self.common_key(key)),
            Target::Page(page) => {
                (self.page, self.stack) = (page, Vec::new());
                Next::Stay
            }
            target => self.topmost().click(target),
        };
        self.follow(next)
    }

    fn common_key(&mut self, key: Key) -> Next {
        match (key, key.turn()) {
            (Key::Char('?'), _) => Next::open(Help::default()),
            (Key::Char('a'), _) => Next::NewTask,
            (Key::Char('q') | Key::Esc, _) if !self.stack.is_empty() => Next::Close,
            (Key::Char('q'), _) => Next::Do(Effect::Quit),
            (Key::Esc | Key::Char('i'), _) => {
                (self.page, self.stack) = (0, Vec::new());
                if key == Key::Esc { Next::Stay } else { self.pages[0].key(key) }
            }
            (_, Some(by)) if self.stack.is_empty() => {
                self.page = turned(self.page, by, PAGES.len());
                Next::Stay
            }
            _ => Next::Stay,
        }
    }

    fn follow(&mut self, next: Next) -> Option<Effect> {
        match next {
            Next::Stay | Next::Pass => {}
            Next::Do(Effect::Request(_)) if self.asked_at.is_some() => {}
            Next::Do(effect) => {
                if matches!(effect, Effect::Request(_)) {
                    self.asked_at = Some(self.stack.len());
                }
                return Some(effect);
            }
            Next::Open(screen) => self.stack.push(screen),
            Next::Close => drop(self.stack.pop()),
            Next::Replace(screen) => {
                self.stack.pop();
                self.stack.push(screen);
            }
            Next::Write(text) => {
                self.stack.pop();
                let next = self.topmost().written(text);
                return self.follow(next);
            }
            Next::NewTask => self.stack.push(Box::new(Form::new(self.here.clone(), &self.zone))),
            Next::Say(words) => self.notice = Some((Tone::Attention, words)),
        }
        None
    }

    pub fn draw(&mut self, buffer: &mut Buffer, now: Timestamp) {
        let mut area = buffer.area.inner(Margin::new(1, 0));
        let (width, header, footer) =
            (area.width.into(), self.header(area.width.into()), self.footer(area.width.into()));
        let (base, zone) = (self.base(), self.zone.clone());
        let mut canvas = Canvas { buffer, targets: Vec::new(), now, zone: &zone };
        canvas.stack(&mut area, [header, Line::default()]);
        let (footer_area, header_targets) = (bottom(&mut area, 1), canvas.targets.clone());
        let mut notice = self
            .notice
            .as_ref()
            .map_or(vec![Line::default()], |(tone, words)| wrap(*tone, words, width));
        notice.truncate(4);
        canvas.lines(bottom(&mut area, notice.len()), notice);
        let page = base.is_none().then_some(&mut self.pages[self.page]);
        for screen in page.into_iter().chain(&mut self.stack[base.unwrap_or(0)..]) {
            // What lies under something cannot be clicked.
            canvas.targets.retain(|target| !screen.is_overlay() && header_targets.contains(target));
            screen.draw(&mut canvas, area);
        }
        canvas.lines(footer_area, [footer]);
        self.targets = canvas.targets;
        for cell in buffer.content.iter_mut().filter(|_| !self.has_colour) {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
    }

    fn header(&self, width: usize) -> Line {
        let mut line = Line::of(Tone::Strong, "inspan ");
        for (page, name) in PAGES.iter().enumerate() {
            let style = if page == self.page && self.base().is_none() {
                Style::new().reversed()
            } else {
                Style::new()
            };
            line = line
                .add(Tone::Plain, " ")
                .styled(style, format!(" {name} "))
                .link(1, Target::Page(page));
        }
        let standing = match self.open_asks {
            None => Line::of(Tone::Bad, "waiting for the daemon"),
            Some(0) => Line::default(),
            Some(count) => {
                Line::of(Tone::Attention, format!("● {count} for you")).link(1, Target::Page(0))
            }
        };
        line.spread(standing, width)
    }

    /// As many keys as fit, and always the way to the rest.
    fn footer(&mut self, width: usize) -> Line {
        let button = |(key, name, label): Hint| {
            Line::of(Tone::Strong, name)
                .add(Tone::Dim, format!(" {label}"))
                .link(2, Target::Key(key))
        };
        let mut hints = self.topmost().hints();
        let help = hints.pop_if(|hint| hint.0 == Key::Char('?')).map(button).unwrap_or_default();
        let room = width.saturating_sub(help.width() + 2);
        let keys = flow(hints.into_iter().map(button), "  ", room).into_iter().next();
        keys.unwrap_or_default().spread(help, width)
    }
}

pub(crate) const HELP: Hint = (Key::Char('?'), "?", "help");
