//! An agent's output. The first line names the driver. A later one is output, unless its first
//! character makes it something that the host does.

use std::path::Path;

use inspan_agents::{HostEffect, program_named};
use inspan_core::agent::{AgentKind, Mode};
use inspan_core::review::{ChosenOption, ParsedReview};
use inspan_core::run::{RequestAnswer, RunEvent};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::{AgentSessionSettings, ProcessProtocol, UserMessage};
use serde_json::Value;

pub(crate) fn run(input: &[u8]) {
    let mut lines = input.split_inclusive(|byte| *byte == b'\n');
    let driver = driver(&String::from_utf8_lossy(lines.next().unwrap_or_default()));
    let mut adapter = inspan_agents::adapter(&driver, Path::new("/work"), Path::to_owned)
        .expect("a known driver");
    let mut out = Vec::new();
    let message =
        |id: usize, text: &str| UserMessage { id: id.to_string(), text: text.trim().into() };
    let _ = adapter.deliver(message(0, "go"), &mut out);
    adapter.begin(&mut out);
    for (line, id) in lines.zip(1..) {
        let rest = String::from_utf8_lossy(&line[1..]);
        let mut answer = |verdict: RequestAnswer| {
            for request in Vec::from_iter(out.iter().filter_map(request).take(8)) {
                adapter.answer(&request, verdict.clone(), &mut out);
            }
        };
        match line[0] {
            b'+' => answer(RequestAnswer::Allow),
            b'-' => answer(RequestAnswer::Deny { note: Some(rest.into()) }),
            b'=' => answer(RequestAnswer::Reply { text: rest.into() }),
            b'>' => {
                let _ = adapter.deliver(message(id, &rest), &mut out);
            }
            b'!' => {
                let _ = adapter.interrupt(&mut out);
            }
            b'.' => adapter.screen_idle(&mut out),
            b'@' => {
                adapter.hook(id as u64, &serde_json::from_str(&rest).unwrap_or_default(), &mut out)
            }
            b'?' => {
                let _ = ParsedReview::read(&rest);
                let _ = ChosenOption::read(&rest, &["a".into(), "b".into()]);
            }
            _ => line.chunks(61).for_each(|piece| adapter.read(piece, &mut out)),
        }
    }
    adapter.exited(&Exit::Code(0), &mut out);

    let speaks_json = !driver.in_terminal() && !driver.is_command();
    for effect in out {
        match effect {
            HostEffect::Event(event) => crate::assert_round_trips(&event),
            HostEffect::Write(line) if speaks_json => {
                assert!(serde_json::from_str::<Value>(&line).is_ok() && line.lines().count() == 1);
            }
            _ => {}
        }
    }
}

fn driver(words: &str) -> ProcessProtocol {
    let modes = [("read-only", Mode::ReadOnly), ("auto", Mode::Auto)];
    let mode =
        modes.iter().find(|(name, _)| words.contains(name)).map_or(Mode::Edit, |(_, mode)| *mode);
    let session = AgentSessionSettings {
        resumes: words.contains("resumes").then(|| "s".to_owned()),
        ..AgentSessionSettings::new(mode)
    };
    match words.split_whitespace().next() {
        Some(name)
            if program_named(name).is_some_and(|program| program.kind() == AgentKind::Native) =>
        {
            ProcessProtocol::Native { program: name.to_owned(), session }
        }
        Some("acp") => ProcessProtocol::Acp(session),
        Some("hooked") => ProcessProtocol::HookedTerminal { session, by_person: false },
        Some("typed") => ProcessProtocol::Terminal { has_prompt: false },
        _ => ProcessProtocol::Command,
    }
}

fn request(effect: &HostEffect) -> Option<String> {
    match effect {
        HostEffect::Event(RunEvent::Asked { request, .. }) => Some(request.clone()),
        _ => None,
    }
}
