//! The first screen: the inbox, and under it the tasks by state.

use inspan_board::{Tone, is_draft, standing};
use inspan_core::{AskId, State, TaskId, text};
use inspan_protocol::api::Action;
use inspan_protocol::board::{Board, BoardQuery, BoardRow, Section};
use inspan_protocol::view::{AskView, TaskRow};
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use crate::app::{HELP, Next, Screen};
use crate::canvas::{Canvas, Line, Target, bottom, fit, left, rule, top, wrap};
use crate::key::{Hint, Key, moved, turned};
use crate::prompt::Field;
use crate::task::TaskPage;
use crate::{Data, Want, ask, verbs};

#[derive(Default)]
pub(crate) struct Home {
    query: BoardQuery,
    board: Option<Board>,
    /// By what it is and not by where, as the lists change under it.
    cursor: Option<Item>,
    /// Whether the cursor goes to the first ask that there is to see.
    seeks_ask: bool,
    search: Option<Field>,
    offsets: [usize; 2],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Item {
    Ask(AskId, TaskId),
    Task(TaskId),
    More(Section),
}

impl Home {
    fn items(&self) -> Vec<Item> {
        let Some(board) = &self.board else { return Vec::new() };
        let tasks = board.groups.iter().flat_map(|group| {
            let rows = group.tasks.iter().map(|row| Item::Task(row.task.id));
            rows.chain(group.has_more.then_some(Item::More(group.section)))
        });
        board.asks.iter().map(|ask| Item::Ask(ask.id, ask.task)).chain(tasks).collect()
    }

    fn ask(&self) -> Option<&AskView> {
        self.board
            .iter()
            .flat_map(|it| &it.asks)
            .find(|ask| self.cursor == Some(Item::Ask(ask.id, ask.task)))
    }

    fn task_id(&self) -> Option<TaskId> {
        match self.cursor? {
            Item::Ask(_, task) | Item::Task(task) => Some(task),
            Item::More(_) => None,
        }
    }

    fn rows(&self) -> impl Iterator<Item = &TaskRow> {
        self.board.iter().flat_map(|it| &it.groups).flat_map(|it| &it.tasks).map(|row| &row.task)
    }

    fn task(&self) -> Option<&TaskRow> {
        self.rows().find(|task| Some(task.id) == self.task_id())
    }

    fn move_draft(&self, is_up: bool) -> Next {
        let drafts: Vec<TaskId> =
            self.rows().filter(|task| is_draft(task)).map(|task| task.id).collect();
        let mut pairs = drafts.array_windows().map(|&[before, task]| (before, task));
        let pair = pairs
            .find(|(before, task)| Some(if is_up { *task } else { *before }) == self.task_id());
        pair.map_or(Next::Stay, |(before, task)| Next::act(Action::Move { task, before }))
    }

    fn next_filter(&mut self, by: isize) {
        let is_used = |it: &Section| {
            *it >= Section::Done || self.board.iter().any(|board| board.counts.contains_key(it))
        };
        let filters: Vec<_> =
            [None].into_iter().chain(Section::ALL.into_iter().filter(is_used).map(Some)).collect();
        let current = filters.iter().position(|it| *it == self.query.section).unwrap_or(0);
        (self.query.section, self.query.limit) =
            (filters[turned(current, by, filters.len())], None);
    }

    fn open(&mut self) -> Next {
        if let Some(Item::More(section)) = self.cursor {
            self.query = BoardQuery { section: Some(section), ..self.query.widened() };
            // It stays where the list ended.
            let items = self.items();
            self.cursor =
                items.array_windows().find(|[_, it]| Some(*it) == self.cursor).map(|[it, _]| *it);
            return Next::Stay;
        }
        self.task_id().map_or(Next::Stay, |id| Next::open(TaskPage::new(id, false)))
    }

    fn draw_inbox(&mut self, canvas: &mut Canvas, area: &mut Rect, board: &Board) {
        let (width, most) = (usize::from(area.width), (usize::from(area.height) / 2).max(5));
        if board.asks.is_empty() {
            return canvas.stack(
                area,
                [
                    Line::of(Tone::Good, "✓ ").add(Tone::Strong, "Nothing needs you"),
                    Line::default(),
                ],
            );
        }
        canvas.stack(
            area,
            [rule(Line::of(Tone::Attention, format!("Inbox {}", board.open_asks)), width)],
        );
        let (mut lines, mut focus) = (Vec::new(), None);
        for (index, it) in board.asks.iter().enumerate() {
            let is_selected = self.cursor == Some(Item::Ask(it.id, it.task));
            let (room, title) = (width.saturating_sub(24), format!("{} {}", it.task, it.title));
            let line = Line::of(Tone::Attention, fit(it.kind.as_str(), 11));
            let line = match is_selected {
                true => line.add(Tone::Plain, fit(&title, room + 6)),
                false => line
                    .add(Tone::Plain, fit(&title, room / 2 + 4))
                    .add(Tone::Dim, format!("  {}", fit(&it.question, room - room / 2))),
            };
            let heading = line.add(Tone::Dim, format!("{:>5}", canvas.age(it.opened_at)));
            let start = lines.len();
            lines.push(heading.marked(is_selected).target(Target::Item(index)));
            if is_selected {
                let height = most.saturating_sub(board.asks.len().min(3));
                let body = ask::lines(it, width.saturating_sub(2), height, "enter opens the task");
                lines.extend(body.into_iter().map(|line| line.marked(true)));
                focus = Some(start..lines.len());
            }
        }
        let height = lines.len().min(most.max(focus.as_ref().map_or(0, |focus| focus.len())));
        canvas.scrolled(top(area, height), lines, focus, &mut self.offsets[0]);
        top(area, 1);
    }

    fn draw_tasks(&mut self, canvas: &mut Canvas, area: Rect, board: &Board) {
        let (mut lines, mut focus, mut index) = (Vec::new(), None, board.asks.len());
        let id_width = self.rows().map(|task| task.id.to_string().len()).max().unwrap_or(1);
        for group in &board.groups {
            let count = board.counts.get(&group.section).filter(|_| self.query.search.is_empty());
            let count = count.map(|count| format!(" {count}"));
            let heading = Line::of(Tone::Strong, group.section.title())
                .add(Tone::Dim, count.unwrap_or_default());
            lines.push(rule(heading, area.width.into()));
            let rows = group.tasks.iter().map(|row| (Item::Task(row.task.id), Some(row)));
            for (item, row) in
                rows.chain(group.has_more.then_some((Item::More(group.section), None)))
            {
                let is_selected = self.cursor == Some(item);
                let line = match row {
                    Some(row) => task_line(
                        canvas,
                        row,
                        id_width,
                        usize::from(area.width).saturating_sub(2),
                        is_selected,
                    ),
                    None => Line::of(Tone::Dim, "… more"),
                };
                focus = focus.or(is_selected.then(|| lines.len() - 1..lines.len() + 1));
                lines.push(line.marked(is_selected).target(Target::Item(index)));
                index += 1;
            }
        }
        canvas.scrolled(area, lines, focus, &mut self.offsets[1]);
    }
}

fn task_line(
    canvas: &Canvas,
    BoardRow { task, depth }: &BoardRow,
    id_width: usize,
    width: usize,
    is_selected: bool,
) -> Line {
    let mark = match task.state {
        State::NeedsYou => "!",
        State::Running => "●",
        State::Done => "✓",
        State::Cancelled => "×",
        State::Paused if !is_draft(task) => "‖",
        State::Queued | State::Waiting | State::Paused => "○",
    };
    let (step_width, agent_width) = if width > 110 { (13, 11) } else { (8, 7) };
    let agent_width = if task.pool.is_some() { 2 * agent_width } else { agent_width };
    let room = width.saturating_sub(id_width + step_width + agent_width + 19);
    let branch = if *depth > 0 { format!("{}└ ", "  ".repeat(depth - 1)) } else { String::new() };
    let overlap =
        task.overlaps.first().map(|it| format!("Same files as {}. ", it.task)).unwrap_or_default();
    let why = overlap + &standing(task).unwrap_or_default();
    // Where there is little room the title comes first. The foot of the list has the whole reason.
    let needed = Line::of(Tone::Plain, format!("{branch}{} ", text::subject(&task.title))).width();
    let title_room = match room {
        _ if why.is_empty() => room,
        70.. => (room / 2).min(60),
        _ if needed + 12 <= room => needed,
        _ => room,
    };
    let step = task.step.as_deref().filter(|_| !task.state.is_final()).unwrap_or_default();
    Line::of(Tone::of(task.state), mark)
        .add(Tone::Dim, format!(" {:>id_width$} {branch}", task.id.0))
        .add(
            if is_selected { Tone::Strong } else { Tone::Plain },
            fit(&task.title, title_room.saturating_sub(branch.chars().count())),
        )
        .add(Tone::Dim, format!(" {} ", fit(&why, room - title_room)))
        .add(Tone::Plain, fit(step, step_width))
        .add(
            Tone::Dim,
            format!(
                " {} {:>4}",
                fit(&inspan_board::agent_at(task), agent_width),
                canvas.age(task.since)
            ),
        )
        .add(
            Tone::Dim,
            format!("{:>8}", task.usage.cost_usd.map(text::dollars).unwrap_or_default()),
        )
}

impl Screen for Home {
    fn wants(&self) -> Vec<Want> {
        vec![Want::Board(self.query.clone())]
    }

    fn take(&mut self, data: Data) {
        let Data::Board(board) = data else { return };
        let place = self.items().iter().position(|it| Some(*it) == self.cursor).unwrap_or(0);
        let seeks_ask = std::mem::take(&mut self.seeks_ask) | self.board.replace(board).is_none();
        let items = self.items();
        // It never slips onto an ask, where a key that was meant for another would answer it.
        let tasks = || items.iter().copied().filter(|item| !matches!(item, Item::Ask(..)));
        let known = [self.cursor, self.task_id().map(Item::Task)]
            .into_iter()
            .flatten()
            .find(|it| items.contains(it));
        let nearest = items.iter().skip(place).copied().find(|it| !matches!(it, Item::Ask(..)));
        self.cursor = items
            .first()
            .copied()
            .filter(|_| seeks_ask)
            .or(known)
            .or(nearest)
            .or(tasks().next_back());
    }

    fn typed(&mut self, event: &Event) -> bool {
        let Some(search) = &mut self.search else { return false };
        let is_taken = search.typed(event, &[Key::Up, Key::Down]);
        self.query.search = search.text();
        is_taken
    }

    fn key(&mut self, key: Key) -> Next {
        let items = self.items();
        let is_filtered = self.query != BoardQuery::default();
        match key {
            Key::Enter | Key::Tab if self.search.is_some() => {
                self.search = None;
                self.cursor = items.into_iter().find(|item| !matches!(item, Item::Ask(..)));
            }
            Key::Esc if is_filtered || self.search.is_some() => {
                (self.query, self.search) = Default::default()
            }
            Key::Char('/') => self.search = Some(Field::new(&self.query.search, "", false)),
            Key::Char(c @ ('f' | 'F')) => self.next_filter(if c == 'f' { 1 } else { -1 }),
            Key::Char('i') => {
                self.cursor = items.first().copied();
                self.seeks_ask = !matches!(self.cursor, Some(Item::Ask(..)));
            }
            Key::Char(c @ ('J' | 'K')) => return self.move_draft(c == 'K'),
            Key::Char('d') => {
                return self.task_id().map_or(Next::Stay, |id| Next::open(TaskPage::new(id, true)));
            }
            Key::Enter => return self.open(),
            _ if let Some(by) = key.motion() => {
                let place = items.iter().position(|item| Some(*item) == self.cursor);
                self.cursor =
                    items.get(place.map_or(0, |place| moved(place, by, items.len()))).copied();
            }
            _ => {
                let answer = self.ask().map_or(Next::Pass, |it| ask::key(it, key));
                return answer
                    .or_else(|| self.task().map_or(Next::Pass, |task| verbs::key(task, key)));
            }
        }
        Next::Stay
    }

    fn click(&mut self, target: Target) -> Next {
        let Target::Item(index) = target else { return Next::Stay };
        let item = self.items().get(index).copied();
        self.search = None;
        if std::mem::replace(&mut self.cursor, item) == item { self.open() } else { Next::Stay }
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let Some(board) = self.board.clone() else { return };
        if let Some(trouble) = &board.trouble {
            let lines =
                wrap(Tone::Bad, &format!("{trouble}; {}\n", trouble.remedy), area.width.into());
            canvas.stack(&mut area, lines);
        }
        let is_filtered =
            self.query.section.is_some() || !self.query.search.is_empty() || self.search.is_some();
        if board.groups.is_empty() && !is_filtered {
            let more = "Press a to add one. Each task gets an agent and a worktree of its own, and comes back here only for decisions.";
            return canvas.nothing(area, "No tasks yet", more);
        }
        self.draw_inbox(canvas, &mut area, &board);
        if is_filtered {
            let mut row = top(&mut area, 1);
            let label = Line::of(
                Tone::Active,
                format!("{}  / ", self.query.section.map_or("All", Section::title)),
            );
            canvas.lines(left(&mut row, label.width()), [label]);
            match &mut self.search {
                Some(field) => field.draw(canvas, row, true),
                None => canvas.lines(row, [Line::of(Tone::Plain, &self.query.search)]),
            }
        }
        let why = self.task().and_then(standing).unwrap_or_default();
        if self.ask().is_none() {
            canvas.lines(bottom(&mut area, 1), [Line::of(Tone::Dim, fit(&why, area.width.into()))]);
        }
        match board.groups.is_empty() {
            true => canvas.nothing(area, "No task matches", "Esc shows every task."),
            false => self.draw_tasks(canvas, area, &board),
        }
    }

    fn hints(&self) -> Vec<Hint> {
        if self.search.is_some() {
            return vec![(Key::Enter, "enter", "keep"), (Key::Esc, "esc", "clear")];
        }
        let has_asks = self.board.iter().any(|board| !board.asks.is_empty());
        let mut hints = match self.ask() {
            Some(_) => vec![(Key::Other, "1-9", "answer")],
            None => Vec::from_iter(has_asks.then_some((Key::Char('i'), "i", "inbox"))),
        };
        hints.extend(self.cursor.map(|_| (Key::Enter, "enter", "open")));
        hints.extend([
            (Key::Char('a'), "a", "add"),
            (Key::Char('/'), "/", "search"),
            (Key::Char('f'), "f", "filter"),
        ]);
        hints.extend(
            self.task().filter(|task| is_draft(task)).map(|_| (Key::Char('K'), "J K", "move")),
        );
        hints.extend(self.task().map(verbs::hints).unwrap_or_default());
        hints.extend([(Key::Tab, "tab", "schedules"), (Key::Char('q'), "q", "quit"), HELP]);
        hints
    }
}
