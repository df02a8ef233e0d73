//! The root of the terminal board: the stack of screens, the header and the footer.

use std::path::PathBuf;

use crate::ColourRole;
use inspan_core::{TaskId, UserError};
use inspan_protocol::api::Action;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{Event, KeyEventKind, MouseButton, MouseEventKind};
use ratatui::layout::{Margin, Rect};
use ratatui::style::Color;

use super::brief_screen::BriefScreen;
use crate::reword_form_errors::with_field_names;
use crate::tui::accidental_answer_guard::AccidentalAnswerGuard;
use crate::tui::agents_screen::AgentsScreen;
use crate::tui::canvas::{Canvas, ClickTarget, Line, bottom, highlight, pack, wrap};
use crate::tui::form::Form;
use crate::tui::help::HelpScreen;
use crate::tui::home::HomeScreen;
use crate::tui::key_event::{HELP, Key, KeyHint, cycle_index};
use crate::tui::schedules::SchedulesScreen;
use crate::tui::screen::{EventResult, Screen};
use crate::tui::{ApiRequest, FetchedData, IoAction, Subscription, UnsentText};

const PAGES: [&str; 4] = ["Board", "Schedules", "Agents", "Brief"];
const BRIEF_PAGE: usize = 3;

pub struct App {
    pages: [Box<dyn Screen>; 4],
    page: usize,
    /// The screens opened on top of that page, the topmost last.
    stack: Vec<Box<dyn Screen>>,
    /// The request in flight, and the depth of the stack when it was made.
    pending: Option<(Box<ApiRequest>, usize)>,
    notice: Option<(ColourRole, String)>,
    /// `None` while the daemon is unreachable.
    open_asks: Option<usize>,
    targets: Vec<(Rect, ClickTarget)>,
    guard: AccidentalAnswerGuard,
    zone: TimeZone,
    has_colour: bool,
    /// Whether no data has arrived and no key has been pressed yet.
    is_new: bool,
    /// The repository that the board was opened in.
    current_repo: Option<PathBuf>,
    pub unsent: UnsentText,
}

impl App {
    pub fn new(zone: TimeZone, has_colour: bool, current_repo: Option<PathBuf>) -> Self {
        Self {
            pages: [
                Box::<HomeScreen>::default(),
                Box::<SchedulesScreen>::default(),
                Box::<AgentsScreen>::default(),
                Box::<BriefScreen>::default(),
            ],
            page: 0,
            stack: Vec::new(),
            pending: None,
            notice: None,
            open_asks: Some(0),
            targets: Vec::new(),
            guard: AccidentalAnswerGuard::default(),
            zone,
            has_colour,
            is_new: true,
            unsent: UnsentText::default(),
            current_repo,
        }
    }

    /// The index in the stack of the topmost full screen, or `None` if the page is showing.
    fn base(&self) -> Option<usize> {
        self.stack.iter().rposition(|screen| !screen.is_overlay())
    }

    fn topmost(&mut self) -> &mut dyn Screen {
        self.stack.last_mut().unwrap_or(&mut self.pages[self.page]).as_mut()
    }

    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.base().map_or(&self.pages[self.page], |base| &self.stack[base]).subscriptions()
    }

    /// Delivers data to the visible screen, unless that has stopped subscribing to it.
    pub fn on_data(&mut self, subscription: &Subscription, data: Result<FetchedData, UserError>) {
        if std::mem::take(&mut self.is_new)
            && matches!(&data, Ok(FetchedData::Board(board)) if board.is_after_absence)
        {
            self.page = BRIEF_PAGE;
        }
        match (data, self.base()) {
            _ if !self.subscriptions().contains(subscription) => {}
            (Ok(data), Some(base)) => self.stack[base].on_data(data),
            (Ok(data), None) => self.pages[self.page].on_data(data),
            (Err(error), _) => self.show_error(&error),
        }
    }

    /// `None` means that the daemon is unreachable.
    pub fn set_open_asks(&mut self, open_asks: Option<usize>) {
        self.open_asks = open_asks;
    }

    /// Takes the response to a request. After an error the screen stays open, with what was typed.
    pub fn on_response(&mut self, answer: Result<Option<TaskId>, UserError>) {
        let pending = self.pending.take().filter(|(_, depth)| *depth == self.stack.len());
        match (answer, pending) {
            (Ok(task), Some((request, _))) => {
                let was_overlay = self.topmost().is_overlay();
                let next = self.topmost().on_success(&request, task);
                self.apply(next);
                // A dialog has closed, so tell the screen that opened it too.
                if was_overlay {
                    let next = self.topmost().on_success(&request, task);
                    self.apply(next);
                }
            }
            (Ok(_), None) => {}
            (Err(error), Some((request, _))) if !matches!(*request, ApiRequest::Act(_)) => {
                let message = with_field_names(&format!("{}; {}", error.message, error.remedy));
                self.notice = Some((ColourRole::Bad, message));
            }
            (Err(error), _) => self.show_error(&error),
        }
        self.save_drafts();
    }

    pub fn show_warnings(&mut self, warnings: &[String]) {
        if !warnings.is_empty() {
            self.notice = Some((ColourRole::Attention, warnings.join("; ")));
        }
    }

    pub fn show_error(&mut self, error: &UserError) {
        self.notice = Some((ColourRole::Bad, format!("{}; {}", error.message, error.remedy)));
    }

    pub fn event(&mut self, event: &Event) -> Option<IoAction> {
        let effect = self.handle(event);
        self.save_drafts();
        effect
    }

    fn save_drafts(&mut self) {
        self.stack.iter().for_each(|screen| self.unsent.save(screen.as_ref()));
    }

    fn open(&mut self, mut screen: Box<dyn Screen>) {
        self.unsent.restore(screen.as_mut());
        self.stack.push(screen);
    }

    fn close(&mut self) {
        if let Some(screen) = self.stack.pop() {
            self.unsent.forget(screen.as_ref());
        }
    }

    fn handle(&mut self, event: &Event) -> Option<IoAction> {
        self.is_new &= !matches!(event, Event::Key(_));
        let target = match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => return None,
            Event::Key(key) if Key::of(*key) == Key::Ctrl('c') => return Some(IoAction::Quit),
            Event::Key(key) if Key::of(*key) == Key::Ctrl('z') => return Some(IoAction::Suspend),
            Event::Key(_) | Event::Paste(_) if self.topmost().on_text_input(event) => None,
            Event::Key(key) => Some(ClickTarget::Key(Key::of(*key))),
            Event::Mouse(mouse) => Some(match mouse.kind {
                MouseEventKind::ScrollDown => ClickTarget::Key(Key::Down),
                MouseEventKind::ScrollUp => ClickTarget::Key(Key::Up),
                MouseEventKind::Down(MouseButton::Left) => {
                    let is_under = |(area, _): &&(Rect, ClickTarget)| {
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
            ClickTarget::Key(key) => self.topmost().key(key).or_else(|| self.common_key(key)),
            ClickTarget::Page(_) if self.stack.iter().any(|screen| screen.has_unsent_text()) => {
                EventResult::Notice(
                    "You have written something that is not sent; esc leaves.".to_owned(),
                )
            }
            ClickTarget::Page(page) => self.go_to(page),
            target => self.topmost().click(target),
        };
        if is_answer(&next)
            && let Some(decision) = self.topmost().decision()
            && !self.guard.admit(&decision)
        {
            let message =
                "Nothing was answered: this has only just appeared. Read it, and press again.";
            return self.apply(EventResult::Notice(message.to_owned()));
        }
        self.apply(next)
    }

    /// Whether the answer keys are about to be enabled, so that the screen should be redrawn soon.
    pub fn is_waiting(&self) -> bool {
        self.guard.is_waiting()
    }

    fn go_to(&mut self, page: usize) -> EventResult {
        self.page = page;
        self.stack.clear();
        EventResult::Handled
    }

    fn common_key(&mut self, key: Key) -> EventResult {
        match (key, key.horizontal()) {
            (Key::Char('?'), _) => EventResult::open(HelpScreen::default()),
            (Key::Char('a'), _) => EventResult::NewTask,
            (Key::Char('b'), _) => self.go_to(BRIEF_PAGE),
            (Key::Char('q') | Key::Esc, _) if !self.stack.is_empty() => EventResult::Leave,
            (Key::Char('q'), _) => EventResult::Effect(IoAction::Quit),
            (Key::Esc, _) => self.go_to(0),
            (Key::Char('i'), _) => {
                self.go_to(0);
                self.pages[0].key(key)
            }
            (_, Some(by)) if self.stack.is_empty() => {
                self.page = cycle_index(self.page, by, PAGES.len());
                EventResult::Handled
            }
            _ => EventResult::Handled,
        }
    }

    fn apply(&mut self, next: EventResult) -> Option<IoAction> {
        match next {
            EventResult::Handled | EventResult::Unhandled => {}
            EventResult::Effect(IoAction::Request(_)) if self.pending.is_some() => {}
            EventResult::Effect(effect) => {
                if let IoAction::Request(request) = &effect {
                    self.pending = Some((request.clone(), self.stack.len()));
                }
                return Some(effect);
            }
            EventResult::Open(screen) => self.open(screen),
            EventResult::Close => self.close(),
            EventResult::Leave => drop(self.stack.pop()),
            EventResult::CloseTwo => {
                self.close();
                self.close();
            }
            EventResult::Replace(screen) => {
                self.close();
                self.open(screen);
            }
            EventResult::CloseWithText(text) => {
                self.close();
                let next = self.topmost().on_dialog_text(text);
                return self.apply(next);
            }
            EventResult::NewTask => {
                self.open(Box::new(Form::new(self.current_repo.clone(), &self.zone)))
            }
            EventResult::EditTask(id) => self.open(Box::new(Form::editing(id))),
            EventResult::EditSchedule(schedule) => {
                self.open(Box::new(Form::editing_schedule(&schedule)))
            }
            EventResult::NewSchedule => {
                self.open(Box::new(Form::new_schedule(self.current_repo.clone(), &self.zone)))
            }
            EventResult::Notice(message) => self.notice = Some((ColourRole::Attention, message)),
        }
        None
    }

    pub fn draw(&mut self, buffer: &mut Buffer, now: Timestamp) {
        let mut area = buffer.area.inner(Margin::new(1, 0));
        let width = usize::from(area.width);
        let header = self.header(width);
        let footer = self.footer(width);
        let base = self.base();
        let zone = self.zone.clone();
        let decision = self.topmost().decision();
        self.guard.on_draw(decision, now);
        let is_waiting = self.guard.is_waiting();
        let mut canvas = Canvas { buffer, targets: Vec::new(), now, zone: &zone, is_waiting };
        canvas.stack(&mut area, [header, Line::default()]);
        let footer_area = bottom(&mut area, 1);
        let header_targets = canvas.targets.clone();
        let mut notice = match &self.notice {
            Some((colour, message)) => wrap(*colour, message, width),
            None => vec![Line::default()],
        };
        notice.truncate(4);
        canvas.lines(bottom(&mut area, notice.len()), notice);
        let page = base.is_none().then_some(&mut self.pages[self.page]);
        for screen in page.into_iter().chain(&mut self.stack[base.unwrap_or(0)..]) {
            // A covered screen cannot be clicked.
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
        let mut line = Line::of(ColourRole::Strong, "inspan ");
        for (page, name) in PAGES.iter().enumerate() {
            let style = highlight(page == self.page && self.base().is_none());
            line = line
                .add(ColourRole::Plain, " ")
                .styled(style, format!(" {name} "))
                .link(1, ClickTarget::Page(page));
        }
        let status = match self.open_asks {
            None => Line::of(ColourRole::Bad, "waiting for the daemon"),
            Some(0) => Line::default(),
            Some(count) => Line::of(ColourRole::Attention, format!("● {count} for you"))
                .link(1, ClickTarget::Page(0)),
        };
        line.spread(status, width)
    }

    /// Shows as many key hints as fit, and always the one for help.
    fn footer(&mut self, width: usize) -> Line {
        let button = |(key, name, label): KeyHint| {
            Line::of(ColourRole::Strong, name)
                .add(ColourRole::Dim, format!(" {label}"))
                .link(2, ClickTarget::Key(key))
        };
        let mut hints = self.topmost().hints();
        let help = hints.pop_if(|hint| *hint == HELP).map(button).unwrap_or_default();
        let room = width.saturating_sub(help.width() + 2);
        let keys = pack(hints.into_iter().map(button), "  ", room).into_iter().next();
        keys.unwrap_or_default().spread(help, width)
    }
}

fn is_answer(next: &EventResult) -> bool {
    let EventResult::Effect(IoAction::Request(request)) = next else { return false };
    matches!(**request, ApiRequest::Act(Action::Answer { .. } | Action::Approve { .. }))
}
