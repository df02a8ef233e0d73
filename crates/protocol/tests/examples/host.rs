//! A host's socket and journal. Hosts outlive upgrades, so these examples must never change.

use inspan_core::budget::Usage;
use inspan_core::run::{RequestAnswer, RunEvent, TurnEnd};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::{
    self, Cells, Colour, ErrorCode, FromHost, HostSnapshot, JournalEntry, StyledText, ToHost,
    UserMessage, ViewerRole,
};
use serde_json::json;

use crate::{assert_wire, read};

const AT: &str = "2026-01-02T03:04:05Z";

fn entry(seq: u64, event: RunEvent) -> JournalEntry {
    JournalEntry { seq, at: read(json!(AT)), event }
}

#[test]
fn a_frame_is_one_line_whatever_text_it_holds() {
    let frame = ToHost::Input { data: "ls\n".into() };
    assert_eq!(host::line(&frame), concat!(r#"{"type":"input","data":"ls\n"}"#, "\n"));
}

#[test]
fn a_viewer_says_hello_and_is_welcomed_with_a_snapshot() {
    assert_wire(
        json!({"type": "hello", "role": "controller", "from": 4, "lifecycle_only": true}),
        ToHost::Hello { role: ViewerRole::Controller, from: Some(4), lifecycle_only: true },
    );
    let snapshot = json!({"version": 1, "pid": 42, "partial": "Looking at", "terminal": null});
    assert_wire(
        json!({"type": "welcome", "role": "controller", "seq": 9, "snapshot": snapshot}),
        FromHost::Welcome {
            role: ViewerRole::Controller,
            seq: 9,
            snapshot: HostSnapshot {
                version: host::VERSION,
                pid: Some(42),
                partial: "Looking at".into(),
                terminal: None,
            },
        },
    );
}

#[test]
fn a_hello_needs_only_a_role() {
    assert_eq!(
        read::<ToHost>(json!({"type": "hello", "role": "observer"})),
        ToHost::Hello { role: ViewerRole::Observer, from: None, lifecycle_only: false }
    );
}

#[test]
fn a_message_is_acknowledged_by_its_id() {
    assert_wire(
        json!({"type": "deliver", "id": "m1", "text": "Use tabs."}),
        ToHost::Deliver(UserMessage { id: "m1".into(), text: "Use tabs.".into() }),
    );
    assert_wire(
        json!({"type": "ack", "id": "m1", "ok": true, "detail": "steer"}),
        FromHost::Ack { id: "m1".into(), ok: true, detail: "steer".into() },
    );
}

#[test]
fn a_permission_request_is_asked_answered_and_settled() {
    let about =
        json!({"kind": "permission", "wish": {"tool": "Bash", "subject": "make"}, "detail": null});
    let asked = json!({"seq": 5, "at": AT, "type": "asked", "request": "r1", "about": about});
    assert_wire(asked, entry(5, RunEvent::Asked { request: "r1".into(), about: read(about) }));
    assert_wire(
        json!({"type": "answer", "request": "r1", "verdict": {"kind": "deny", "note": "Use just."}}),
        ToHost::Answer {
            request: "r1".into(),
            verdict: RequestAnswer::Deny { note: Some("Use just.".into()) },
        },
    );
    assert_wire(
        json!({"seq": 6, "at": AT, "type": "settled", "request": "r1"}),
        entry(6, RunEvent::Settled { request: "r1".into() }),
    );
}

#[test]
fn a_line_of_the_journal_is_also_a_frame() {
    let usage = Usage { input_tokens: Some(900), output_tokens: None, cost_micro_usd: Some(2_700) };
    let lines = [
        (
            json!({"seq": 1, "at": AT, "type": "starting", "version": 1}),
            entry(1, RunEvent::Starting { version: 1 }),
        ),
        (
            json!({"seq": 2, "at": AT, "type": "usage", "input_tokens": 900, "output_tokens": null, "cost_micro_usd": 2700}),
            entry(2, RunEvent::Usage(usage)),
        ),
        (
            json!({"seq": 3, "at": AT, "type": "turn_ended", "end": {"kind": "finished", "summary": "Done."}}),
            entry(
                3,
                RunEvent::TurnEnded { end: TurnEnd::Finished { summary: Some("Done.".into()) } },
            ),
        ),
        (
            json!({"seq": 4, "at": AT, "type": "ended", "exit": {"kind": "code", "with": 0}, "tail": ""}),
            entry(4, RunEvent::Ended { exit: Exit::Code(0), tail: String::new() }),
        ),
    ];
    for (line, entry) in lines {
        assert_wire(line.clone(), entry.clone());
        assert_wire(line, FromHost::Entry(entry));
    }
}

#[test]
fn a_terminal_is_resized_and_read_as_styled_text() {
    assert_wire(
        json!({"type": "resize", "cols": 80, "rows": 24}),
        ToHost::Resize { cols: 80, rows: 24 },
    );
    assert_wire(json!({"type": "look"}), ToHost::Look);
    let text = json!({
        "text": "ok", "foreground": 2, "background": {"r": 0, "g": 0, "b": 9},
        "bold": true, "faint": false, "italic": false, "underline": false, "inverse": false,
    });
    let stretch = StyledText {
        text: "ok".into(),
        foreground: Some(Colour::Indexed(2)),
        background: Some(Colour::Rgb { r: 0, g: 0, b: 9 }),
        bold: true,
        ..StyledText::default()
    };
    assert_wire(
        json!({"type": "cells", "cols": 80, "lines": [[text]], "application_keys": false, "bracketed_paste": false}),
        FromHost::Cells(Cells { cols: 80, lines: vec![vec![stretch]], ..Cells::default() }),
    );
}

#[test]
fn an_error_has_a_code_for_programs_and_a_message_for_people() {
    assert_wire(
        json!({"type": "error", "code": "read_only", "message": "an observer cannot drive"}),
        FromHost::Error { code: ErrorCode::ReadOnly, message: "an observer cannot drive".into() },
    );
}

#[test]
fn a_later_version_may_add_fields() {
    assert_eq!(
        read::<FromHost>(json!({"type": "delta", "text": "Hi", "added_later": true})),
        FromHost::Delta { text: "Hi".into() }
    );
}
