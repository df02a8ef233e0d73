//! Adding the sandbox's explanation to the output of a failed Codex command.
//!
//! Codex's exec server is one long-running command in the sandbox, so the sandbox cannot tell which
//! of its processes failed, or add to that process's output. This rewrites the server's frames
//! instead.
//!
//! The server numbers each process's frames from 1, but may send them in any order, and Codex waits
//! for a number that is missing. A process's exit may also come before the last of its output.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::untyped_json::str_of;

/// How much of a process's output is kept to explain its failure.
const TAIL_BYTES: usize = 16 << 10;
/// How long a failed process's output gets to close. A child that it left may keep that open.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// If this many frames wait for one with a lower number, that one is taken as lost.
const MOST_EARLY_FRAMES: usize = 256;

#[derive(Default)]
pub struct ExecServerFrameRewriter {
    processes: BTreeMap<String, CommandStreamState>,
}

#[derive(Default)]
struct CommandStreamState {
    /// The frames that came before one with a lower number.
    early: BTreeMap<u64, Value>,
    /// The last number of the server's that was dealt with.
    received: u64,
    /// The last number that Codex was given.
    sent: u64,
    tail: Vec<u8>,
    stream: Option<String>,
    failure: Option<ExitAwaitingExplanation>,
}

/// The end of a failed process, held back until its explanation is known.
struct ExitAwaitingExplanation {
    exited: Value,
    closed: Option<Value>,
    explain_at: Instant,
}

/// A process whose failure is ready to be explained.
pub struct FailedProcess {
    pub output: String,
    id: String,
    held: ExitAwaitingExplanation,
}

impl ExecServerFrameRewriter {
    /// Takes one line from the server, and returns those to pass on.
    pub fn read(&mut self, line: String, now: Instant) -> Vec<String> {
        let frame: Value = serde_json::from_str(&line).unwrap_or_default();
        let params = &frame["params"];
        let (Some(id), Some(seq)) = (params["processId"].as_str(), params["seq"].as_u64()) else {
            return vec![line];
        };
        let id = id.to_owned();
        self.processes.entry(id.clone()).or_default().early.insert(seq, frame);
        let mut lines = Vec::new();
        while let Some(process) = self.processes.get_mut(&id)
            && let Some(frame) = process.next_in_order()
        {
            if let Some(frame) = process.receive(frame, now) {
                lines.extend(self.renumber(&id, frame));
            }
        }
        lines
    }

    /// When [`Self::take_failure`] will next have one.
    pub fn deadline(&self) -> Option<Instant> {
        let held = self.processes.values().filter_map(|process| process.failure.as_ref());
        held.map(|held| held.explain_at).min()
    }

    /// It must go to [`Self::finish`] before another line is read.
    pub fn take_failure(&mut self, now: Instant) -> Option<FailedProcess> {
        self.processes.iter_mut().find_map(|(id, process)| {
            let held = process.failure.take_if(|held| held.explain_at <= now)?;
            let output = String::from_utf8_lossy(&process.tail).into_owned();
            Some(FailedProcess { output, id: id.clone(), held })
        })
    }

    /// The lines that end a failed process, with `note` as the last of its output.
    pub fn finish(&mut self, failure: FailedProcess, note: &str) -> Vec<String> {
        let FailedProcess { id, held: ExitAwaitingExplanation { exited, closed, .. }, .. } =
            failure;
        let stream = self.processes.get(&id).and_then(|process| process.stream.as_deref());
        let params = json!({
            "processId": id,
            "stream": stream.unwrap_or("stderr"),
            "chunk": STANDARD.encode(note),
        });
        let output =
            (!note.is_empty()).then(|| json!({"method": "process/output", "params": params}));
        let frames = [output, Some(exited), closed].into_iter().flatten();
        frames.filter_map(|frame| self.renumber(&id, frame)).collect()
    }

    /// Gives a frame its process's next number, and forgets the process after its last frame.
    fn renumber(&mut self, id: &str, mut frame: Value) -> Option<String> {
        let process = self.processes.get_mut(id)?;
        process.sent += 1;
        frame["params"]["seq"] = process.sent.into();
        if frame["method"] == "process/closed" {
            self.processes.remove(id);
        }
        Some(frame.to_string())
    }
}

impl CommandStreamState {
    fn next_in_order(&mut self) -> Option<Value> {
        let is_full = self.early.len() >= MOST_EARLY_FRAMES;
        let first = self.early.first_entry()?;
        if *first.key() > self.received.saturating_add(1) && !is_full {
            return None;
        }
        self.received = self.received.max(*first.key());
        Some(first.remove())
    }

    /// Takes the next frame in the server's order. Returns it unless it is held back.
    fn receive(&mut self, frame: Value, now: Instant) -> Option<Value> {
        let params = &frame["params"];
        match str_of(&frame["method"]) {
            "process/output" => {
                self.tail.extend(STANDARD.decode(str_of(&params["chunk"])).unwrap_or_default());
                self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
                self.stream = params["stream"].as_str().map(str::to_owned);
            }
            "process/exited" if params["exitCode"] != 0 => {
                let explain_at = now + CLOSE_TIMEOUT;
                self.failure =
                    Some(ExitAwaitingExplanation { exited: frame, closed: None, explain_at });
                return None;
            }
            "process/closed" if let Some(held) = &mut self.failure => {
                held.closed = Some(frame);
                held.explain_at = now;
                return None;
            }
            _ => {}
        }
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A frame of a process that fails. Any word but `exited` and `closed` is its output.
    fn line(seq: usize, word: &str) -> String {
        let mut params = json!({"processId": "p", "seq": seq});
        let method = match word {
            "exited" => {
                params["exitCode"] = 1.into();
                word
            }
            "closed" => word,
            _ => {
                params["stream"] = "stderr".into();
                params["chunk"] = STANDARD.encode(word).into();
                "output"
            }
        };
        json!({"method": format!("process/{method}"), "params": params}).to_string()
    }

    fn in_order(words: &[&str]) -> Vec<String> {
        words.iter().enumerate().map(|(index, word)| line(index + 1, word)).collect()
    }

    fn parsed(lines: &[String]) -> Vec<Value> {
        lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What Codex gets, if a failure is explained by quoting the output.
    fn relay(
        frames: &mut ExecServerFrameRewriter,
        lines: Vec<String>,
        now: Instant,
    ) -> Vec<String> {
        let mut sent = Vec::new();
        for line in lines {
            sent.extend(frames.read(line, now));
            if let Some(failure) = frames.take_failure(now) {
                let note = format!("({})", failure.output);
                sent.extend(frames.finish(failure, &note));
            }
        }
        sent
    }

    #[test]
    fn a_failure_is_explained_from_all_its_output_in_whatever_order_the_frames_come() {
        for numbered in [["a", "b", "exited", "closed"], ["a", "exited", "b", "closed"]] {
            for arrival in [[0, 1, 2, 3], [0, 2, 1, 3], [3, 2, 1, 0], [1, 3, 0, 2]] {
                let lines = in_order(&numbered);
                let lines = arrival.map(|index| lines[index].clone()).into();
                let mut frames = ExecServerFrameRewriter::default();
                let sent = relay(&mut frames, lines, Instant::now());
                let expected = in_order(&["a", "b", "(ab)", "exited", "closed"]);
                assert_eq!(parsed(&sent), parsed(&expected), "{numbered:?} as {arrival:?}");
                assert!(frames.processes.is_empty());
            }
        }
    }

    #[test]
    fn a_frame_that_never_comes_does_not_hold_back_all_the_later_ones() {
        let lines = (0..MOST_EARLY_FRAMES).map(|index| line(index + 2, "a")).collect();
        let sent = relay(&mut ExecServerFrameRewriter::default(), lines, Instant::now());
        assert_eq!(parsed(&sent), parsed(&in_order(&["a"; MOST_EARLY_FRAMES])));
    }

    #[test]
    fn a_child_that_keeps_the_output_open_holds_the_exit_only_for_a_time() {
        let mut frames = ExecServerFrameRewriter::default();
        let now = Instant::now();
        let mut sent = relay(&mut frames, in_order(&["a", "exited"]), now);
        assert_eq!(sent.len(), 1);

        let later = frames.deadline().unwrap();
        let failure = frames.take_failure(later).unwrap();
        sent.extend(frames.finish(failure, "why"));
        sent.extend(relay(&mut frames, vec![line(3, "b"), line(4, "closed")], later));
        assert_eq!(parsed(&sent), parsed(&in_order(&["a", "why", "exited", "b", "closed"])));
    }
}
