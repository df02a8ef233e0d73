//! The board as a whole: which screen is up, what lies over it, and the header and footer.

use std::path::PathBuf;

use crate::Tone;
use inspan_core::{Refusal, TaskId};
use inspan_protocol::api::Action;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::layout::{Margin, Rect};
use ratatui::style::Color;

use crate::tui::agents::Agents;
use crate::tui::canvas::{Canvas, Line, Target, bottom, flow, highlight, wrap};
use crate::tui::form::Form;
use crate::tui::help::Help;
use crate::tui::home::Home;
use crate::tui::key::{HELP, Hint, Key, turned};
use crate::tui::schedules::Schedules;
use crate::tui::screen::{Next, Screen};
use crate::tui::steady::Steady;
use crate::tui::{Data, Effect, Request, Want};

const PAGES: [&str; 3] = ["Board", "Schedules", "Agents"];

pub struct App {
    pages: [Box<dyn Screen>; 3],
    page: usize,
    /// What lies over that page, the topmost last.
    stack: Vec<Box<dyn Screen>>,
    /// The request that is under way, and how many screens lay over the page when it was made.
    asked: Option<(Box<Request>, usize)>,
    notice: Option<(Tone, String)>,
    /// `None` while the daemon is away.
    open_asks: Option<usize>,
    targets: Vec<(Rect, Target)>,
    steady: Steady,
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
            asked: None,
            notice: None,
            open_asks: Some(0),
            targets: Vec::new(),
            steady: Steady::default(),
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
        let asked = self.asked.take().filter(|(_, depth)| *depth == self.stack.len());
        match (answer, asked) {
            (Ok(task), Some((request, _))) => {
                let was_overlay = self.topmost().is_overlay();
                let next = self.topmost().granted(&request, task);
                self.follow(next);
                // A prompt has closed, and the screen that opened it is told too.
                if was_overlay {
                    let next = self.topmost().granted(&request, task);
                    self.follow(next);
                }
            }
            (Ok(_), None) => {}
            (Err(refusal), _) => self.complain(&refusal),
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
            Target::Page(_) if self.stack.iter().any(|screen| screen.has_unsent_words()) => {
                Next::Say("You have written something that is not sent; esc leaves.".to_owned())
            }
            Target::Page(page) => {
                (self.page, self.stack) = (page, Vec::new());
                Next::Stay
            }
            target => self.topmost().click(target),
        };
        if is_answer(&next)
            && let Some(decision) = self.topmost().decision()
            && !self.steady.admit(&decision)
        {
            let words =
                "Nothing was answered: this has only just appeared. Read it, and press again.";
            return self.follow(Next::Say(words.to_owned()));
        }
        self.follow(next)
    }

    /// Whether the screen is about to change with no news or key, and so should be drawn again soon.
    pub fn is_waiting(&self) -> bool {
        self.steady.is_waiting()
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
            Next::Do(Effect::Request(_)) if self.asked.is_some() => {}
            Next::Do(effect) => {
                if let Effect::Request(request) = &effect {
                    self.asked = Some((request.clone(), self.stack.len()));
                }
                return Some(effect);
            }
            Next::Open(screen) => self.stack.push(screen),
            Next::Close => drop(self.stack.pop()),
            Next::Leave => self.stack.truncate(self.stack.len().saturating_sub(2)),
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
            Next::NewSchedule => {
                self.stack.push(Box::new(Form::new_schedule(self.here.clone(), &self.zone)))
            }
            Next::Say(words) => self.notice = Some((Tone::Attention, words)),
        }
        None
    }

    pub fn draw(&mut self, buffer: &mut Buffer, now: Timestamp) {
        let mut area = buffer.area.inner(Margin::new(1, 0));
        let width = usize::from(area.width);
        let (header, footer) = (self.header(width), self.footer(width));
        let (base, zone) = (self.base(), self.zone.clone());
        let decision = self.topmost().decision();
        self.steady.draw(decision, now);
        let is_waiting = self.steady.is_waiting();
        let mut canvas = Canvas { buffer, targets: Vec::new(), now, zone: &zone, is_waiting };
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
        if !self.has_colour {
            for cell in &mut buffer.content {
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        }
    }

    fn header(&self, width: usize) -> Line {
        let mut line = Line::of(Tone::Strong, "inspan ");
        for (page, name) in PAGES.iter().enumerate() {
            let style = highlight(page == self.page && self.base().is_none());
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
        let help = hints.pop_if(|hint| *hint == HELP).map(button).unwrap_or_default();
        let room = width.saturating_sub(help.width() + 2);
        let keys = flow(hints.into_iter().map(button), "  ", room).into_iter().next();
        keys.unwrap_or_default().spread(help, width)
    }
}

fn is_answer(next: &Next) -> bool {
    let Next::Do(Effect::Request(request)) = next else { return false };
    matches!(**request, Request::Act(Action::Answer { .. } | Action::Approve { .. }))
}
