//! Keys go in, and screens and requests come out. `INSTA_UPDATE=always cargo test -p inspan-board`
//! rewrites the snapshots.
#![allow(clippy::unwrap_used)]

mod decisions;
mod fixtures;

use inspan_board::tui::{ApiRequest, App, IoAction, Subscription};
use inspan_core::UserError;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{
    Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Rect;
use ratatui::style::Color;
use serde_json::{Value, json};

struct Board {
    app: App,
    supplied: Vec<Subscription>,
    words: &'static str,
    requests: Vec<Value>,
    now: Timestamp,
}

impl Board {
    fn new(words: &'static str, has_colour: bool) -> Self {
        let app = App::new(TimeZone::UTC, has_colour, Some("/src/shop".into()));
        let now = fixtures::NOW.parse().unwrap();
        let mut board = Self { app, supplied: Vec::new(), words, requests: Vec::new(), now };
        board.event(Event::FocusGained);
        board
    }

    fn event(&mut self, event: Event) {
        if let Some(IoAction::Request(request)) = self.app.event(&event) {
            self.requests.push(match *request {
                ApiRequest::Act(action) => json!(action),
                ApiRequest::Add(task) | ApiRequest::AddLead(task) | ApiRequest::Edit(_, task) => {
                    json!(task)
                }
                ApiRequest::AddSchedule(schedule) => json!(schedule),
                ApiRequest::EditSchedule(_, edit) => json!(edit),
                ApiRequest::Preview(task, starts) => json!([task, starts]),
                ApiRequest::Schedule(id, verb) => json!(verb.route(id)),
            });
        }
        while let Some(subscription) = self
            .app
            .subscriptions()
            .into_iter()
            .find(|subscription| !self.supplied.contains(subscription))
        {
            fixtures::answers(&subscription, self.words)
                .into_iter()
                .for_each(|data| self.app.on_data(&subscription, Ok(data)));
            self.supplied.push(subscription);
        }
        self.supplied = self.app.subscriptions();
    }

    /// Draws the screen, and again once that much time has passed.
    fn wait(&mut self, millis: i64) -> &mut Self {
        self.draw(80, 24);
        self.now += SignedDuration::from_millis(millis);
        self.draw(80, 24);
        self
    }

    /// Presses keys, and waits before each and after the last until the answer keys are enabled.
    fn keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.read().fast_keys(&key.to_string());
        }
        self.read()
    }

    fn read(&mut self) -> &mut Self {
        self.draw(80, 24);
        if self.app.is_waiting() { self.wait(700) } else { self }
    }

    /// Presses keys with no delay. Control characters stand for their keys.
    fn fast_keys(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.event(Event::Key(match key {
                '\r' => KeyCode::Enter.into(),
                '\t' => KeyCode::Tab.into(),
                '\x1b' => KeyCode::Esc.into(),
                ..' ' => {
                    KeyEvent::new(KeyCode::Char(char::from(key as u8 + 96)), KeyModifiers::CONTROL)
                }
                _ => KeyCode::Char(key).into(),
            }));
        }
        self
    }

    fn click(&mut self, column: u16, row: u16) {
        let kind = MouseEventKind::Down(MouseButton::Left);
        self.event(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
    }

    fn click_on(&mut self, words: &str) {
        let screen = self.read().screen();
        let (row, line) =
            screen.lines().enumerate().find(|(_, line)| line.contains(words)).expect(&screen);
        self.click(line[..line.find(words).unwrap()].chars().count() as u16, row as u16);
    }

    fn draw(&mut self, width: u16, height: u16) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        self.app.draw(&mut buffer, self.now);
        buffer
    }

    fn screen_of(&mut self, width: u16, height: u16) -> String {
        let buffer = self.draw(width, height);
        let line = |cells: &[ratatui::buffer::Cell]| {
            cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned()
        };
        buffer.content.chunks(width.into()).map(line).collect::<Vec<_>>().join("\n")
    }

    fn screen(&mut self) -> String {
        self.screen_of(80, 24)
    }
}

fn board() -> Board {
    Board::new("", true)
}

#[test]
fn each_screen_at_80_by_24() {
    let screens = [
        ("board", ""),
        ("brief", "b"),
        ("permission", "j"),
        ("conversation", "\r"),
        ("terminal", "\rl"),
        ("changes", "djjjcWhy not a map of two?\r"),
        ("checks", "dl"),
        ("findings", "dll"),
        ("timeline", "dlll"),
        ("details", "\rh"),
        ("message", "\rmKeep the old format"),
        ("form", "aFix the parser\tl "),
        ("schedules", "\t"),
        ("agents", "\t\t"),
        ("help", "?"),
    ];
    for (name, keys) in screens {
        insta::assert_snapshot!(name, board().keys(keys).screen());
    }
    insta::assert_snapshot!("wide_board", board().keys("jjjj").screen_of(130, 24));
    insta::assert_snapshot!("wide_changes", board().keys("d").screen_of(130, 24));
}

#[test]
fn a_decision_about_the_changes_names_their_commit_and_carries_the_comments() {
    assert_eq!(
        board().keys("dy").requests,
        [json!({"action": "approve", "tasks": [1], "commit": fixtures::HEAD})]
    );
    let mut board = board();
    let rejection = board.keys("djjjcgone\rjjcnew\rnand this\r").requests.remove(0);
    let comments = json!([{"file": "src/cache.rs", "line": 2, "removed": true, "text": "gone"}, {"file": "src/cache.rs", "line": 3, "text": "new"}]);
    assert_eq!(
        (&rejection["comments"], &rejection["note"], &rejection["commit"]),
        (&comments, &json!("and this"), &json!(fixtures::HEAD))
    );
}

#[test]
fn comments_are_kept_until_they_are_sent_or_knowingly_left() {
    // Second thoughts about approving, and then a message.
    let mut board = board();
    board.keys("djjjcfirst\rynmhello\r").app.on_response(Ok(None));
    assert!(board.screen().contains("you: first"));

    // Second thoughts about leaving, and then a comment by the mouse.
    board.keys("\x1bn");
    (0..2).for_each(|_| board.click_on("ttl: Duration"));
    assert!(board.keys("second\r").screen().contains("you: second"));

    assert!(board.keys("\x1by").screen().contains("Inbox"));
}

#[test]
fn what_was_typed_outlasts_a_refusal_and_is_sent_once() {
    let mut board = board();
    board.keys("mhello\r\r");
    board.app.on_response(Err(UserError::conflict("it is too late", "wait")));
    assert!(board.screen().contains("hello") && board.screen().contains("it is too late"));
    board.keys("\r").app.on_response(Ok(None));
    assert!(board.requests.len() == 2 && !board.screen().contains("hello"));
}

#[test]
fn a_second_press_does_not_answer_the_next_ask() {
    let mut board = board();
    board.keys("y").app.on_response(Ok(None));
    board.app.on_data(&board.supplied[0], Ok(fixtures::board("", 1)));
    assert_eq!(board.keys("y1").requests.len(), 1);
    assert_eq!(
        board.keys("iy").requests[1],
        json!({"action": "answer", "ask": "a2", "choice": "allow", "note": null})
    );
}

#[test]
fn the_mouse_selects_answers_and_opens() {
    let mut board = board();
    board.click_on("permission");
    board.click_on("Always allow");
    assert_eq!(board.requests[0]["choice"], "always");
    (0..2).for_each(|_| board.click_on("Split the checkout"));
    board.click_on("Timeline");
    assert!(board.screen().contains("committed 8d2bb5be"));
}

#[test]
fn the_form_gives_what_was_chosen_and_drafts_move() {
    let task = board().keys("aone\rtwo\tl \t\tll\tll\tmake\t'a b' c\x04").requests.remove(0);
    let given = ["prompt", "repos", "flow", "attachments", "paused"].map(|key| task[key].clone());
    assert_eq!(
        json!(given),
        json!(["one\ntwo", ["/src/shop", "/src/docs"], "reviewed", ["a b", "c"], true])
    );
    assert_eq!(
        (&task["flags"]["agent"], &task["flags"]["check"]),
        (&json!("codex"), &json!({"command": "make"}))
    );
    assert_eq!(board().keys("jjjjJ").requests, [json!({"action": "move", "task": 6, "before": 5})]);
}

#[test]
fn nothing_panics_or_reaches_the_terminal_raw_whatever_is_pressed_at_whatever_size() {
    const WORDS: &str = " <b>\x1b]0;title\x07\x1b[2J\u{9b}6n\r\t中文🔥e\u{301}\u{202e}\0\n+more";
    let keys: Vec<char> =
        "\r\r\t\t\x1b\x13\x04 jjkhlllgGadecmnyiprxtfFJK123/?[]中".chars().collect();
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let has_colour = seed % 2 == 0;
        let mut board = Board::new(WORDS, has_colour);
        for _ in 0..60 {
            match rng.u8(..10) {
                0 => board.click(rng.u16(..90), rng.u16(..26)),
                1 => board.app.on_response(if rng.bool() {
                    Ok(None)
                } else {
                    Err(UserError::failure(WORDS, WORDS))
                }),
                2 => board.event(Event::Paste(WORDS.to_owned())),
                _ => {
                    board.fast_keys(&rng.choice(&keys).unwrap().to_string());
                }
            }
            let (width, height) = if rng.bool() {
                (rng.u16(..12), rng.u16(..12))
            } else {
                (rng.u16(..140), rng.u16(..40))
            };
            for cell in board.draw(width, height).content {
                assert!(
                    !cell.symbol().contains(|c: char| c.is_control() || c == '\u{202e}'),
                    "seed {seed}"
                );
                assert!(
                    has_colour || (cell.fg, cell.bg) == (Color::Reset, Color::Reset),
                    "seed {seed}"
                );
            }
        }
    }
}
