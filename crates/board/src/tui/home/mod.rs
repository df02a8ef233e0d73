//! The first screen: the inbox, and under it the tasks by state.

mod draw_lists;

use crate::{ColourRole, is_draft, status_note};
use inspan_core::{AskId, TaskId};
use inspan_protocol::api::Action;
use inspan_protocol::board::{Board, BoardQuery, Section};
use inspan_protocol::board::{BoardGroup, BoardRow};
use inspan_protocol::view::{AskView, TaskRow};
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use crate::tui::accidental_answer_guard::DisplayedQuestion;
use crate::tui::canvas::{Canvas, ClickTarget, Line, bottom, fit, left, top, wrap};
use crate::tui::key_event::{HELP, Key, KeyHint, cycle_index, move_index};
use crate::tui::screen::{EventResult, Screen};
use crate::tui::task::TaskPage;
use crate::tui::text_field::TextField;
use crate::tui::{FetchedData, Subscription, ask_panel, task_shortcuts};

#[derive(Default)]
pub(crate) struct HomeScreen {
    query: BoardQuery,
    board: Option<Board>,
    /// The selected item. It is not an index, because the lists change while they are shown.
    cursor: Option<ListItem>,
    /// Whether the next update moves the cursor to the first ask.
    jump_to_ask: bool,
    search: Option<TextField>,
    inbox_offset: usize,
    tasks_offset: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ListItem {
    Ask(AskId, TaskId),
    Task(TaskId),
    More(Section),
}

impl ListItem {
    fn is_ask(self) -> bool {
        matches!(self, Self::Ask(..))
    }
}

impl HomeScreen {
    fn items(&self) -> Vec<ListItem> {
        let Some(board) = &self.board else { return Vec::new() };
        let tasks = board.groups.iter().flat_map(|group| {
            let rows = self.listed(board, group).map(|row| ListItem::Task(row.task.id));
            rows.chain(group.has_more.then_some(ListItem::More(group.section)))
        });
        board.asks.iter().map(|ask| ListItem::Ask(ask.id, ask.task)).chain(tasks).collect()
    }

    /// A task that is in the inbox is not listed again, unless it has children or is searched for.
    fn listed<'a>(
        &self,
        board: &'a Board,
        group: &'a BoardGroup,
    ) -> impl Iterator<Item = &'a BoardRow> + use<'a> {
        let is_filtered = self.query.section.is_some() || !self.query.search.is_empty();
        let rows = group.tasks.iter().enumerate().filter(move |(index, row)| {
            let has_children = group.tasks.get(index + 1).is_some_and(|next| next.depth > 0);
            is_filtered
                || row.depth > 0
                || has_children
                || board.asks.iter().all(|ask| ask.task != row.task.id)
        });
        rows.map(|(_, row)| row)
    }

    fn ask(&self) -> Option<&AskView> {
        let mut asks = self.board.as_ref()?.asks.iter();
        asks.find(|ask| self.cursor == Some(ListItem::Ask(ask.id, ask.task)))
    }

    fn task_id(&self) -> Option<TaskId> {
        match self.cursor? {
            ListItem::Ask(_, task) | ListItem::Task(task) => Some(task),
            ListItem::More(_) => None,
        }
    }

    fn rows(&self) -> impl Iterator<Item = &TaskRow> {
        let groups = self.board.iter().flat_map(|board| &board.groups);
        groups.flat_map(|group| &group.tasks).map(|row| &row.task)
    }

    fn task(&self) -> Option<&TaskRow> {
        self.rows().find(|task| Some(task.id) == self.task_id())
    }

    fn move_draft(&self, is_up: bool) -> EventResult {
        let drafts: Vec<TaskId> =
            self.rows().filter(|task| is_draft(task)).map(|task| task.id).collect();
        let mut pairs = drafts.array_windows().map(|&[before, task]| (before, task));
        let pair = pairs
            .find(|(before, task)| Some(if is_up { *task } else { *before }) == self.task_id());
        pair.map_or(EventResult::Handled, |(before, task)| {
            EventResult::act(Action::Move { task, before })
        })
    }

    fn next_filter(&mut self, by: isize) {
        let is_used = |section: &Section| {
            *section >= Section::Done
                || self.board.iter().any(|board| board.counts.contains_key(section))
        };
        let filters: Vec<_> =
            [None].into_iter().chain(Section::ALL.into_iter().filter(is_used).map(Some)).collect();
        let current =
            filters.iter().position(|section| *section == self.query.section).unwrap_or(0);
        self.query.section = filters[cycle_index(current, by, filters.len())];
        self.query.limit = None;
    }

    fn open(&mut self) -> EventResult {
        if let Some(ListItem::More(section)) = self.cursor {
            self.query = BoardQuery { section: Some(section), ..self.query.widened() };
            // Leave the cursor on the last item of the shorter list.
            let items = self.items();
            self.cursor = items
                .array_windows()
                .find(|[_, next]| Some(*next) == self.cursor)
                .map(|[item, _]| *item);
            return EventResult::Handled;
        }
        self.task_id().map_or(EventResult::Handled, |id| EventResult::open(TaskPage::new(id)))
    }
}

impl Screen for HomeScreen {
    fn subscriptions(&self) -> Vec<Subscription> {
        vec![Subscription::Board(self.query.clone())]
    }

    fn decision(&self) -> Option<DisplayedQuestion> {
        self.ask().map(|ask| DisplayedQuestion::Ask(ask.id))
    }

    fn on_data(&mut self, data: FetchedData) {
        let FetchedData::Board(board) = data else { return };
        let index = self.items().iter().position(|item| Some(*item) == self.cursor).unwrap_or(0);
        let is_first = self.board.replace(board).is_none();
        let jump_to_ask = std::mem::take(&mut self.jump_to_ask) || is_first;
        let items = self.items();
        let first = if jump_to_ask { items.first().copied() } else { None };
        let known = [self.cursor, self.task_id().map(ListItem::Task)]
            .into_iter()
            .flatten()
            .find(|item| items.contains(item));
        // A task that has moved to the inbox takes the cursor with it.
        let own_ask = items
            .iter()
            .copied()
            .find(|item| matches!(item, ListItem::Ask(_, task) if Some(*task) == self.task_id()));
        // Otherwise the cursor never falls onto an ask, where a key meant for another item would answer it.
        let nearest = items.iter().skip(index).copied().find(|item| !item.is_ask());
        let last = items.iter().copied().rfind(|item| !item.is_ask());
        self.cursor = first.or(known).or(own_ask).or(nearest).or(last);
    }

    fn on_text_input(&mut self, event: &Event) -> bool {
        let Some(search) = &mut self.search else { return false };
        let is_taken = search.on_text_input(event, &[Key::Up, Key::Down]);
        self.query.search = search.text();
        is_taken
    }

    fn key(&mut self, key: Key) -> EventResult {
        let items = self.items();
        let is_filtered = self.query != BoardQuery::default();
        match key {
            Key::Enter | Key::Tab if self.search.is_some() => {
                self.search = None;
                self.cursor = items.into_iter().find(|item| !item.is_ask());
            }
            Key::Esc if is_filtered || self.search.is_some() => {
                self.query = BoardQuery::default();
                self.search = None;
            }
            Key::Char('/') => self.search = Some(TextField::new(&self.query.search, "", false)),
            Key::Char(c @ ('f' | 'F')) => self.next_filter(if c == 'f' { 1 } else { -1 }),
            Key::Char('i') => {
                self.cursor = items.first().copied();
                self.jump_to_ask = !self.cursor.is_some_and(ListItem::is_ask);
            }
            Key::Char(c @ ('J' | 'K')) => return self.move_draft(c == 'K'),
            Key::Char('d') if let Some(id) = self.task_id() => {
                return EventResult::open(TaskPage::at_changes(id));
            }
            Key::Enter => return self.open(),
            _ if let Some(by) = key.vertical() => {
                let index = items.iter().position(|item| Some(*item) == self.cursor);
                self.cursor =
                    items.get(index.map_or(0, |index| move_index(index, by, items.len()))).copied();
            }
            _ => {
                let answer = self
                    .ask()
                    .map_or(EventResult::Unhandled, |open_ask| ask_panel::key(open_ask, key));
                return answer.or_else(|| {
                    self.task()
                        .map_or(EventResult::Unhandled, |task| task_shortcuts::key(task, key))
                });
            }
        }
        EventResult::Handled
    }

    fn click(&mut self, target: ClickTarget) -> EventResult {
        let ClickTarget::Item(index) = target else { return EventResult::Handled };
        let item = self.items().get(index).copied();
        self.search = None;
        if std::mem::replace(&mut self.cursor, item) == item {
            self.open()
        } else {
            EventResult::Handled
        }
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let Some(board) = self.board.clone() else { return };
        if let Some(problem) = &board.problem {
            let lines = wrap(
                ColourRole::Bad,
                &format!("{problem}; {}\n", problem.remedy),
                area.width.into(),
            );
            canvas.stack(&mut area, lines);
        }
        let is_filtered =
            self.query.section.is_some() || !self.query.search.is_empty() || self.search.is_some();
        if board.groups.is_empty() && !is_filtered {
            let more = "Press a to add one. Each task gets an agent and a worktree of its own, and comes back here only for decisions.";
            return canvas.placeholder(area, "No tasks yet", more);
        }
        self.draw_inbox(canvas, &mut area, &board);
        if is_filtered {
            let mut row = top(&mut area, 1);
            let label = Line::of(
                ColourRole::Active,
                format!("{}  / ", self.query.section.map_or("All", Section::title)),
            );
            canvas.lines(left(&mut row, label.width()), [label]);
            match &mut self.search {
                Some(field) => field.draw(canvas, row, true),
                None => canvas.lines(row, [Line::of(ColourRole::Plain, &self.query.search)]),
            }
        }
        let note = self.task().and_then(status_note).unwrap_or_default();
        if self.ask().is_none() {
            canvas.lines(
                bottom(&mut area, 1),
                [Line::of(ColourRole::Dim, fit(&note, area.width.into()))],
            );
        }
        if board.groups.is_empty() {
            canvas.placeholder(area, "No task matches", "Esc shows every task.");
        } else {
            self.draw_tasks(canvas, area, &board);
        }
    }

    fn hints(&self) -> Vec<KeyHint> {
        if self.search.is_some() {
            return vec![(Key::Enter, "enter", "keep"), (Key::Esc, "esc", "clear")];
        }
        let has_asks = self.board.iter().any(|board| !board.asks.is_empty());
        let mut hints = match self.ask() {
            Some(_) => vec![(Key::Other, "1-9", "answer")],
            None => Vec::from_iter(has_asks.then_some((Key::Char('i'), "i", "inbox"))),
        };
        if self.cursor.is_some() {
            hints.push((Key::Enter, "enter", "open"));
        }
        hints.extend([
            (Key::Char('a'), "a", "add"),
            (Key::Char('/'), "/", "search"),
            (Key::Char('f'), "f", "filter"),
        ]);
        if self.task().is_some_and(is_draft) {
            hints.push((Key::Char('K'), "J K", "move"));
        }
        hints.extend(self.task().map(task_shortcuts::hints).unwrap_or_default());
        hints.extend([(Key::Tab, "tab", "schedules"), (Key::Char('q'), "q", "quit"), HELP]);
        hints
    }
}
