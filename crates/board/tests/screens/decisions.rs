//! A key answers only an ask that has been on the screen, and sends exactly what was typed.

use inspan_board::tui::{FetchedData, Subscription};
use ratatui::crossterm::event::Event;
use serde_json::json;

use crate::{Board, board, fixtures};

impl Board {
    /// Gives the board new data for one of its subscriptions.
    fn update(&mut self, is_match: fn(&Subscription) -> bool, change: impl Fn(&mut FetchedData)) {
        let subscription = self.app.subscriptions().into_iter().find(is_match).unwrap();
        let mut data = fixtures::answers(&subscription, "").remove(0);
        change(&mut data);
        self.app.on_data(&subscription, Ok(data));
    }

    fn show_diff(&mut self, text: &str) {
        self.update(
            |subscription| matches!(subscription, Subscription::Diff(..)),
            |data| {
                if let FetchedData::Diff(diff) = data {
                    diff.diff = format!("diff --git a/x b/x\n{text}");
                }
            },
        );
    }
}

#[test]
fn a_second_press_does_not_answer_the_next_ask_of_the_same_task() {
    let mut board = board();
    board.keys("\r").fast_keys("1").app.on_response(Ok(None));
    board.update(
        |subscription| matches!(subscription, Subscription::Task(_)),
        |data| {
            if let (FetchedData::Task(task), FetchedData::Board(inbox)) =
                (data, fixtures::board("", 1))
            {
                task.asks = inbox.asks;
            }
        },
    );
    // Before the new ask is drawn, and then with the key held down.
    board.fast_keys("1");
    for _ in 0..10 {
        board.wait(200).fast_keys("1");
    }
    assert_eq!(board.requests.len(), 1);
    assert!(board.screen().contains("[ ] Allow") && board.screen().contains("only just appeared"));
    assert_eq!(board.wait(700).fast_keys("1").requests[1]["ask"], "a2");
}

#[test]
fn keys_that_are_typed_ahead_approve_nothing() {
    for (first, typed_ahead) in
        [("", "dy"), ("", "jy"), ("djjjcwhy\r", "yy"), ("djjjcwhy\r\x1b", "yy")]
    {
        assert!(board().keys(first).fast_keys(typed_ahead).requests.is_empty(), "{typed_ahead}");
    }
}

#[test]
fn comments_go_with_a_decision_on_any_tab() {
    let mut board = board();
    board.keys("djjjcgone\rhh1");
    assert!(board.requests.is_empty() && board.screen().contains("No agent will see"));
    board.keys("n").click_on("Schedules");
    assert_eq!(board.keys("2\r").requests[0]["comments"][0]["text"], "gone");
}

#[test]
fn approving_a_truncated_diff_asks_first() {
    // On the diff, on the diff with a comment, and on another tab.
    for keys in ["y", "jjjcwhy\ry", "hh1"] {
        let mut board = board();
        board.keys("d").update(
            |subscription| matches!(subscription, Subscription::Diff(..)),
            |data| {
                if let FetchedData::Diff(diff) = data {
                    diff.truncated = true;
                }
            },
        );
        assert!(board.screen().contains("cut at 16 MiB"));
        assert!(board.keys(keys).screen().contains("some changes are not shown"), "{keys:?}");
        assert!(board.requests.is_empty(), "{keys:?}");
        assert_eq!(board.keys("y").requests[0]["action"], "approve");
    }
}

#[test]
fn comments_on_a_diff_that_is_replaced_go_into_the_note() {
    let mut board = board();
    board.keys("djjjjcwhy\r").show_diff("@@ -0,0 +1 @@\n+newer\n");
    assert_eq!(board.keys("n\r").requests[0]["note"], "At 8d2bb5be, src/cache.rs:2: why");
}

#[test]
fn a_comment_on_a_removed_line_has_its_number_in_the_base() {
    let mut board = board();
    board.keys("d").show_diff("@@ -41,2 +0,0 @@\n-one\n-two\n");
    assert_eq!(
        board.keys("Gckeep\rn\r").requests[0]["comments"],
        json!([{"file": "x", "line": 42, "removed": true, "text": "keep"}])
    );
}

#[test]
fn the_end_of_a_very_long_line_can_be_reached() {
    let mut board = board();
    board.keys("d").show_diff(&format!("@@ -0,0 +1 @@\n+{}END\r\n", "x".repeat(20_000)));
    assert!(board.keys("G").screen().contains("END^M"));
}

#[test]
fn an_edit_sends_only_what_was_edited() {
    let edit = board().keys("jjjje!\x13").requests.remove(0);
    assert_eq!(edit["prompt"], "Expire cached prices after five minutes.!");
    let others = [&edit["repos"], &edit["flow"], &edit["flags"]["agent"], &edit["flags"]["check"]];
    assert_eq!(json!(others), json!([[], null, null, null]));
}

#[test]
fn a_check_keeps_its_lines_and_a_typed_path_replaces_the_guess() {
    let mut board = board();
    board.keys("ax\t\t/src/other\t\t\t").event(Event::Paste("echo lint\nfalse".to_owned()));
    assert!(board.screen().contains("echo lint") && board.screen().contains("false"));
    let task = board.keys("\x13").requests.remove(0);
    assert_eq!(task["flags"]["check"], json!({"command": "echo lint\nfalse"}));
    assert_eq!(task["repos"], json!(["/src/other"]));
}

#[test]
fn a_schedule_never_becomes_a_task_nor_a_draft_a_schedule() {
    let to_repeat = "\t".repeat(7);
    assert!(board().keys("\tax\x13").requests.is_empty());
    assert!(board().keys(&format!("ax{to_repeat}@daily\x04")).requests.is_empty());
    assert_eq!(board().keys(&format!("\tax{to_repeat}@daily\x13")).requests[0]["cron"], "@daily");
}

#[test]
fn what_was_typed_is_there_again_after_esc_and_on_a_new_board() {
    let mut first = board();
    first.keys("djjjcon a line\rnhalf a note\x1b");
    let mut second = board();
    second.app.unsent = first.app.unsent.clone();
    let sent = &second.keys("dn, and the rest\r").requests[0];
    assert_eq!(
        [&sent["note"], &sent["comments"][0]["text"]],
        ["half a note, and the rest", "on a line"]
    );
    second.app.on_response(Ok(None));
    assert_eq!(second.app.unsent, Default::default());
}

#[test]
fn a_comment_on_work_that_has_moved_is_shown_until_it_is_dropped() {
    let mut board = board();
    board.keys("djjjcon a line\r").show_diff("@@ -1 +1 @@\n-a\n+b\n");
    assert!(board.screen().contains("on a line"), "{}", board.screen());
    assert!(!board.keys("X").screen().contains("on a line"));
}

#[test]
fn a_task_can_be_edited_from_its_own_page() {
    let mut board = board();
    let screen = board.keys("\re").screen();
    assert!(screen.contains("Time limit") && screen.contains("[x] shop"), "{screen}");
}
