//! A task's page.

mod heading;
mod read_only_tabs;
mod review;
mod transcript;

use crate::{ColourRole, has_terminal, script_runs};
use inspan_core::ask::Choice;
use inspan_core::event::Event;
use inspan_core::{RunId, TaskId, text};
use inspan_protocol::api::Action;
use inspan_protocol::api::DiffQuery;
use inspan_protocol::host::Cells;
use inspan_protocol::view::{AskView, RunView, TaskView};
use ratatui::layout::Rect;

use self::read_only_tabs::{details, findings, terminal, timeline};
use self::review::ChangesTab;
use self::transcript::Transcript;
use crate::describe_script;
use crate::tui::accidental_answer_guard::DisplayedQuestion;
use crate::tui::canvas::{Canvas, ClickTarget, Line, bottom, wrap};
use crate::tui::key_event::{HELP, Key, KeyHint, cycle_index, move_index};
use crate::tui::screen::{EventResult, Screen};
use crate::tui::{ApiRequest, FetchedData, Subscription, ask_panel, dialog, task_shortcuts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tab {
    Conversation,
    Terminal,
    Changes,
    Checks,
    Turns,
    Findings,
    Timeline,
    Details,
}

pub(crate) struct TaskPage {
    id: TaskId,
    task: Option<TaskView>,
    tab: Tab,
    /// Incremented to make the tab's content load again.
    reloads: u32,
    offset: usize,
    transcript: Transcript,
    review: ChangesTab,
    timeline: Vec<Event>,
    terminal: Cells,
    /// The check that is shown, if not the newest.
    run: Option<RunId>,
    /// The part of the work that the Changes tab shows.
    part: DiffQuery,
    /// The selected turn, counted from the newest.
    turn: usize,
    /// Whether a decision closes the page, so that the next review can begin.
    closes_when_decided: bool,
}

impl TaskPage {
    pub(crate) fn new(id: TaskId) -> Self {
        Self {
            id,
            task: None,
            tab: Tab::Conversation,
            reloads: 0,
            offset: 0,
            transcript: Transcript::default(),
            review: ChangesTab::default(),
            timeline: Vec::new(),
            terminal: Cells::default(),
            run: None,
            part: DiffQuery::default(),
            turn: 0,
            closes_when_decided: false,
        }
    }

    pub(crate) fn at_changes(id: TaskId) -> Self {
        Self { tab: Tab::Changes, ..Self::new(id) }
    }

    pub(crate) fn for_review(id: TaskId, was_sent_back: bool) -> Self {
        let part = DiffQuery { since_review: was_sent_back, turn: None };
        Self { part, closes_when_decided: true, ..Self::at_changes(id) }
    }

    /// Goes from all changes to those since the review, then through the turns from the newest.
    fn show_next_part(&mut self) {
        let Some(task) = &self.task else { return };
        let turns = task
            .turns
            .iter()
            .rev()
            .map(|turn| DiffQuery { since_review: false, turn: Some(turn.number) });
        let review = task.was_sent_back.then_some(DiffQuery::SINCE_REVIEW);
        let parts: Vec<DiffQuery> =
            [DiffQuery::default()].into_iter().chain(review).chain(turns).collect();
        let index = parts.iter().position(|part| *part == self.part).unwrap_or(0);
        self.part = parts[cycle_index(index, 1, parts.len())];
    }

    fn turn_key(&mut self, key: Key) -> EventResult {
        let id = self.id;
        let turns = self.task.as_ref().map_or(&[][..], |task| &task.turns);
        let turn = turns.iter().rev().nth(self.turn).map(|turn| turn.number);
        match (key, turn) {
            _ if let Some(by) = key.vertical() => {
                self.turn = move_index(self.turn, by, turns.len())
            }
            (Key::Enter, Some(_)) => {
                self.part = DiffQuery { since_review: false, turn };
                self.show(Tab::Changes);
            }
            (Key::Char('w'), Some(number)) => {
                let title = format!(
                    "Rewind to the end of turn {number}. What should the agent do from there?"
                );
                return dialog::prompt(format!("rewind {id}"), title, move |note| {
                    Some(Action::Rewind {
                        task: id,
                        turn,
                        note: Some(note).filter(|note| !note.is_empty()),
                    })
                });
            }
            (Key::Char('u'), _) => {
                return EventResult::act(Action::Rewind { task: id, turn: None, note: None });
            }
            _ => return self.action_key(key),
        }
        EventResult::Handled
    }

    fn tabs(&self) -> Vec<Tab> {
        use Tab::*;
        let has = |tab: &Tab| match (tab, &self.task) {
            (Terminal, task) => task.iter().any(has_terminal),
            (Turns, task) => task.iter().any(|task| task.turns.len() > 1),
            (Findings, task) => task.iter().any(|task| !task.findings.is_empty()),
            _ => true,
        };
        let all = [Conversation, Terminal, Changes, Checks, Turns, Findings, Timeline, Details];
        all.into_iter().filter(|tab| *tab == self.tab || has(tab)).collect()
    }

    fn show(&mut self, tab: Tab) {
        self.tab = tab;
        self.offset = 0;
        self.transcript = Transcript::default();
        self.transcript.seeks_failure = tab == Tab::Checks;
        // Do not reload a diff that has unsent comments.
        if tab != Tab::Changes || !self.review.has_comments() {
            self.reloads += 1;
        }
    }

    fn checks(&self) -> Vec<&RunView> {
        self.task.iter().flat_map(script_runs).collect()
    }

    fn check(&self) -> Option<RunId> {
        self.run.or(self.checks().last().map(|run| run.id))
    }

    /// The ask to show above the tabs. The Changes tab has its own keys for an approval, which name
    /// the commit that is on the screen.
    fn ask(&self) -> Option<&AskView> {
        let mut asks = self.task.iter().flat_map(|task| &task.asks);
        asks.find(|ask| self.tab != Tab::Changes || ask.heads.is_empty())
    }

    /// Handles the keys that answer the ask or act on the task.
    fn action_key(&mut self, key: Key) -> EventResult {
        let Some(task) = &self.task else { return EventResult::Unhandled };
        let answer = self
            .ask()
            .map_or(EventResult::Unhandled, |open_ask| self.answer_key(task, open_ask, key));
        let review = || {
            if self.tab == Tab::Changes {
                self.review.key(task, key)
            } else {
                EventResult::Unhandled
            }
        };
        answer.or_else(review).or_else(|| task_shortcuts::key(&task.row, key))
    }

    /// A decision on any tab must carry the comments, and warn about a truncated diff.
    fn answer_key(&self, task: &TaskView, open_ask: &AskView, key: Key) -> EventResult {
        if !open_ask.heads.is_empty()
            && (self.review.has_comments() || self.review.is_truncated())
            && let Some(choice) = ask_panel::choice_for(open_ask, key)
        {
            if choice.needs_note {
                return self.review.send_back(self.id, &open_ask.heads);
            } else if choice.choice == Choice::Approve.as_str() {
                return self.review.approve(task, &open_ask.heads);
            }
        }
        ask_panel::key(open_ask, key)
    }

    fn draw_checks(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let checks = self.checks();
        let Some(index) = checks.iter().position(|run| Some(run.id) == self.check()) else {
            return canvas.placeholder(
                area,
                "No check has run",
                "Its output shows here once the work is done.",
            );
        };
        let outcome = checks[index].outcome.as_deref();
        let repos = self.task.as_ref().map_or(&[][..], |task| &task.row.repos);
        let has_passed = outcome == Some("passed");
        let heading = Line::of(ColourRole::Dim, format!("{} of {}: ", index + 1, checks.len()))
            .add(
                ColourRole::of_outcome(outcome),
                format!(
                    "{} {}",
                    checks[index].step,
                    describe_script(checks[index], repos, canvas.now)
                ),
            );
        self.transcript.seeks_failure &= !has_passed;
        canvas.stack(&mut area, [heading]);
        self.transcript.draw(canvas, area);
    }
}

impl Screen for TaskPage {
    fn subscriptions(&self) -> Vec<Subscription> {
        let own = match self.tab {
            Tab::Conversation => Some(Subscription::Log(self.id, None, self.reloads)),
            Tab::Checks => {
                self.check().map(|run| Subscription::Log(self.id, Some(run), self.reloads))
            }
            Tab::Changes => Some(Subscription::Diff(self.id, self.part, self.reloads)),
            Tab::Terminal => Some(Subscription::Terminal(self.id)),
            Tab::Timeline => Some(Subscription::Timeline(self.id)),
            Tab::Turns | Tab::Findings | Tab::Details => None,
        };
        [Subscription::Task(self.id)].into_iter().chain(own).collect()
    }

    fn decision(&self) -> Option<DisplayedQuestion> {
        let ask = self.ask().map(|ask| ask.id);
        if self.tab == Tab::Changes && self.task.iter().any(|task| self.review.can_decide(task)) {
            return Some(DisplayedQuestion::Changes(self.review.heads().to_vec(), ask));
        }
        ask.map(DisplayedQuestion::Ask)
    }

    fn draft(&self) -> Option<(String, Option<String>)> {
        Some((format!("review {}", self.id), self.review.draft()))
    }

    fn restore(&mut self, text: &str) {
        self.review.restore(text);
    }

    fn has_unsent_text(&self) -> bool {
        self.review.has_comments()
    }

    fn on_data(&mut self, data: FetchedData) {
        match data {
            FetchedData::Task(task) => {
                // Reload the log when a new check starts, or when the task is reopened.
                let check = self.check();
                let was_settled = self.task.as_ref().is_some_and(|old| old.settled);
                let is_reopened = was_settled && !task.settled && self.tab == Tab::Conversation;
                self.task = Some(*task);
                if is_reopened || self.tab == Tab::Checks && check != self.check() {
                    self.show(self.tab);
                }
            }
            FetchedData::Log(item) => self.transcript.add(&item),
            FetchedData::Diff(diff) => self.review.on_data(*diff),
            FetchedData::Timeline(events) => self.timeline = events,
            FetchedData::Terminal(cells) => self.terminal = cells,
            _ => {}
        }
    }

    fn key(&mut self, key: Key) -> EventResult {
        let tabs = self.tabs();
        let checks = Vec::from_iter(self.checks().iter().map(|run| run.id));
        match (key, self.tab) {
            (Key::Esc | Key::Char('q' | 'i' | 'b'), _) if self.review.has_comments() => {
                return dialog::confirm_leaving(
                    "Leave, and lose the comments that you have not sent?",
                );
            }
            _ if let Some(by) = key.horizontal() => {
                let index = tabs.iter().position(|tab| *tab == self.tab).unwrap_or(0);
                self.show(tabs[cycle_index(index, by, tabs.len())]);
            }
            (Key::Char('d'), _) => self.show(Tab::Changes),
            (Key::Char('m'), _)
                if self.task.as_ref().is_some_and(|task| task.row.state.is_final()) =>
            {
                return task_shortcuts::follow_up(self.id);
            }
            (Key::Char('P'), _) => {
                let starts = self.task.as_ref().is_none_or(|task| task.preview.is_none());
                return EventResult::request(ApiRequest::Preview(self.id, starts));
            }
            (Key::Char('o'), Tab::Changes) => self.show_next_part(),
            // Handled even before the task has loaded. Otherwise the letters of the message would
            // act as shortcuts.
            (Key::Char('m'), _) => return task_shortcuts::message(self.id),
            (Key::Char('v'), _) => self.show(Tab::Details),
            (Key::Char('r'), Tab::Changes) => self.reloads += 1,
            (Key::Char(c @ ('[' | ']')), Tab::Checks) => {
                let index = checks.iter().position(|run| Some(*run) == self.check()).unwrap_or(0);
                self.run = checks
                    .get(move_index(index, if c == '[' { -1 } else { 1 }, checks.len()))
                    .copied();
                self.show(Tab::Checks);
            }
            (_, Tab::Turns) => return self.turn_key(key),
            (_, Tab::Conversation | Tab::Checks) if let Some(by) = key.vertical() => {
                self.transcript.scroll(by)
            }
            // A terminal scrolls from the bottom, where its prompt is.
            (_, Tab::Terminal) if let Some(by) = key.vertical() => {
                self.offset = move_index(
                    self.offset,
                    -by,
                    self.terminal.lines.len() + self.terminal.scrollback.len(),
                )
            }
            (_, Tab::Findings | Tab::Timeline | Tab::Details) if let Some(by) = key.vertical() => {
                self.offset = self.offset.saturating_add_signed(by);
            }
            _ => return self.action_key(key),
        }
        EventResult::Handled
    }

    fn click(&mut self, target: ClickTarget) -> EventResult {
        match (target, &self.task) {
            (ClickTarget::Tab(index), _) if let Some(&tab) = self.tabs().get(index) => {
                self.show(tab)
            }
            (ClickTarget::Item(index), _) if self.tab == Tab::Turns => self.turn = index,
            (ClickTarget::Item(row), Some(task)) => return self.review.click(task, row),
            _ => {}
        }
        EventResult::Handled
    }

    fn on_dialog_text(&mut self, text: String) -> EventResult {
        self.review.comment(text);
        EventResult::Handled
    }

    fn on_success(&mut self, request: &ApiRequest, task: Option<TaskId>) -> EventResult {
        match (request, task) {
            (ApiRequest::Add(_), Some(follow_up)) => {
                return EventResult::Replace(Box::new(Self::new(follow_up)));
            }
            (ApiRequest::Act(Action::Resolve { .. }) | ApiRequest::Preview(..), _) => {
                self.reloads += u32::from(self.tab == Tab::Changes)
            }
            (ApiRequest::Act(Action::Rewind { .. }), _) => self.part = DiffQuery::default(),
            _ => {}
        }
        let is_decided = match request {
            ApiRequest::Act(Action::Approve { tasks, .. }) => tasks.contains(&self.id),
            ApiRequest::Act(Action::Reject { task, .. }) => *task == self.id,
            _ => false,
        };
        if is_decided && self.closes_when_decided {
            return EventResult::Close;
        }
        if is_decided {
            self.review.forget_comments();
            self.part = DiffQuery::default();
            self.show(Tab::Conversation);
        }
        EventResult::Handled
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let Some(task) = self.task.clone() else { return };
        let heading = self.heading(canvas, &task, area);
        let width = area.width.into();
        canvas.stack(&mut area, heading);
        let lines = match self.tab {
            Tab::Conversation => {
                if area.height > 9 {
                    let what = if task.row.state.is_final() {
                        " follows it up, in a new task"
                    } else {
                        " writes to the agent"
                    };
                    let inside = canvas.boxed(bottom(&mut area, 3), "", ColourRole::Dim);
                    let invitation = Line::of(ColourRole::Strong, "m").add(ColourRole::Dim, what);
                    canvas.lines(inside, [invitation.target(ClickTarget::Key(Key::Char('m')))]);
                }
                if !task.runs.is_empty() {
                    return self.transcript.draw(canvas, area);
                }
                wrap(ColourRole::Plain, &text::head(&task.prompt, 16 << 10), width)
            }
            Tab::Terminal => {
                let lines = terminal(&self.terminal);
                let hidden = lines.len().saturating_sub(area.height.into());
                self.offset = self.offset.min(hidden);
                return canvas.lines(area, lines.into_iter().skip(hidden - self.offset));
            }
            Tab::Changes => return self.review.draw(canvas, area, &task),
            Tab::Checks => return self.draw_checks(canvas, area),
            Tab::Turns => {
                let focus = Some(self.turn..self.turn + 1);
                return canvas.scrolled(
                    area,
                    read_only_tabs::turns(&task, self.turn, width),
                    focus,
                    &mut self.offset,
                );
            }
            Tab::Findings => findings(&task, width),
            Tab::Timeline => timeline(&self.timeline, canvas.zone, width),
            Tab::Details => details(&task, width, canvas.is_waiting),
        };
        canvas.scrolled(area, lines, None, &mut self.offset);
    }

    fn hints(&self) -> Vec<KeyHint> {
        let mut hints = vec![(Key::Esc, "esc", "back"), (Key::Tab, "←→", "tabs")];
        let Some(task) = &self.task else { return hints };
        hints.extend(match self.tab {
            Tab::Changes => self.review.hints(task),
            Tab::Checks => vec![(Key::Char('['), "[ ]", "other runs")],
            Tab::Turns => vec![
                (Key::Enter, "enter", "changes"),
                (Key::Char('w'), "w", "rewind"),
                (Key::Char('u'), "u", "undo"),
            ],
            Tab::Terminal => vec![(Key::Char('A'), "A", "type into it")],
            _ => Vec::new(),
        });
        if task.workspace.is_some() && task.evidence.is_some() {
            hints.push((
                Key::Char('P'),
                "P",
                if task.preview.is_some() { "stop preview" } else { "try it" },
            ));
        }
        for hint in task_shortcuts::hints(&task.row) {
            if hints.iter().all(|(key, ..)| *key != hint.0) {
                hints.push(hint);
            }
        }
        hints.push(HELP);
        hints
    }
}
