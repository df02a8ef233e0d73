//! Adding the sandbox's explanation to the output of a failed Codex command.
//!
//! Codex's exec server is one long-running command in the sandbox, so the sandbox cannot tell which
//! of its processes failed, or add to that process's output. This rewrites the server's frames
//! instead.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::lenient_json::str_of;

/// How much of a process's output is kept to explain its failure.
const TAIL_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct ExecServerFrames {
    processes: BTreeMap<String, Process>,
}

#[derive(Default)]
struct Process {
    tail: Vec<u8>,
    stream: Option<String>,
    /// How many frames were inserted. Later sequence numbers are shifted by this.
    added: u64,
}

/// The exit of a failed process, held back until its explanation is known.
pub struct FailedProcess {
    pub output: String,
    frame: Value,
}

pub enum ServerFrame {
    PassOn(String),
    Failed(FailedProcess),
}

impl ExecServerFrames {
    /// Takes one line from the server.
    pub fn read(&mut self, line: String) -> ServerFrame {
        let mut frame: Value = serde_json::from_str(&line).unwrap_or_default();
        let method = str_of(&frame["method"]).to_owned();
        let Some(id) = frame["params"]["processId"].as_str().map(str::to_owned) else {
            return ServerFrame::PassOn(line);
        };
        let process = self.processes.entry(id.clone()).or_default();
        let params = &mut frame["params"];
        if let Some(seq) = params["seq"].as_u64() {
            params["seq"] = seq.saturating_add(process.added).into();
        }
        match method.as_str() {
            "process/output" => {
                process.tail.extend(STANDARD.decode(str_of(&params["chunk"])).unwrap_or_default());
                process.tail.drain(..process.tail.len().saturating_sub(TAIL_BYTES));
                process.stream = params["stream"].as_str().map(str::to_owned);
            }
            "process/exited" if params["exitCode"] != 0 => {
                let output = String::from_utf8_lossy(&process.tail).into_owned();
                return ServerFrame::Failed(FailedProcess { output, frame });
            }
            "process/closed" => {
                self.processes.remove(&id);
            }
            _ => {}
        }
        ServerFrame::PassOn(frame.to_string())
    }

    /// The frames that end a failed process, with `note` as the last of its output.
    pub fn finish(
        &mut self,
        FailedProcess { mut frame, .. }: FailedProcess,
        note: &str,
    ) -> Vec<String> {
        let params = &mut frame["params"];
        let process = self.processes.get_mut(str_of(&params["processId"]));
        let mut frames = Vec::new();
        if !note.is_empty()
            && let Some(process) = process
            && let Some(seq) = params["seq"].as_u64()
        {
            let stream = process.stream.as_deref().unwrap_or("stderr");
            let output = json!({"processId": params["processId"], "seq": seq, "stream": stream, "chunk": STANDARD.encode(note)});
            frames.push(json!({"method": "process/output", "params": output}).to_string());
            params["seq"] = seq.saturating_add(1).into();
            process.added += 1;
        }
        frames.push(frame.to_string());
        frames
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inserted_note_shifts_the_later_sequence_numbers() {
        let line = |method: &str, seq: u64| {
            let params = json!({"processId": "p", "seq": seq, "chunk": STANDARD.encode("denied"), "exitCode": 1});
            json!({"method": method, "params": params}).to_string()
        };
        let mut frames = ExecServerFrames::default();
        frames.read(line("process/output", 1));
        let ServerFrame::Failed(failure) = frames.read(line("process/exited", 2)) else { panic!() };
        assert_eq!(failure.output, "denied");
        let [note, exited] = &frames.finish(failure, "why")[..] else { panic!() };
        assert!(note.contains(&STANDARD.encode("why")) && note.contains("\"seq\":2"), "{note}");
        assert_eq!(*exited, line("process/exited", 3));
        let ServerFrame::PassOn(closed) = frames.read(line("process/closed", 3)) else { panic!() };
        assert_eq!(closed, line("process/closed", 4));
    }
}
