//! A scripted stand-in for Anthropic's Messages API, on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub const INPUT_TOKENS: u64 = 1_000;
pub const OUTPUT_TOKENS: u64 = 100;

#[derive(Clone)]
pub enum Reply {
    Say(&'static str),
    /// A tool's name and input.
    Use(&'static str, Value),
    /// An HTTP status, with the error's type and message.
    Fail(u16, &'static str, &'static str),
}

impl Reply {
    pub fn bash(command: &str) -> Self {
        Self::Use("Bash", json!({"command": command}))
    }
}

/// What one request held.
#[derive(Clone, Debug)]
pub struct Heard {
    /// All that came after the model's last reply: messages and tool results.
    pub newest: String,
    pub history: String,
}

pub struct Model {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    rules: Mutex<Vec<(&'static str, Reply)>>,
    heard: Mutex<Vec<Heard>>,
    ids: AtomicUsize,
}

impl Model {
    /// Each request gets the reply of the first rule whose marker is in its newest part, or "OK.".
    pub fn start(rules: Vec<(&'static str, Reply)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        model.script(rules);
        let state = Arc::clone(&model.state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                std::thread::spawn(move || state.serve(&stream));
            }
        });
        model
    }

    pub fn script(&self, rules: Vec<(&'static str, Reply)>) {
        *self.state.rules.lock().unwrap() = rules;
    }

    /// The requests whose newest part holds `marker`.
    pub fn heard(&self, marker: &str) -> Vec<Heard> {
        self.state
            .heard
            .lock()
            .unwrap()
            .iter()
            .filter(|it| it.newest.contains(marker))
            .cloned()
            .collect()
    }
}

impl State {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let (target, request) = read_request(stream)?;
        let (status, kind, body) = match target.split('?').next() {
            Some("/v1/messages") => self.reply(&request),
            Some("/v1/messages/count_tokens") => {
                (200, "application/json", json!({"input_tokens": 1}).to_string())
            }
            _ => (404, "application/json", "{}".to_owned()),
        };
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} Scripted\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\
             x-should-retry: false\r\nconnection: close\r\n\r\n{body}"
        )
    }

    fn reply(&self, request: &Value) -> (u16, &'static str, String) {
        let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let replied =
            messages.iter().rposition(|it| it["role"] == "assistant").map_or(0, |last| last + 1);
        let heard = Heard {
            newest: strings(&messages[replied..].into()),
            history: strings(&messages.into()),
        };
        let rules = self.rules.lock().unwrap();
        let rule = rules.iter().find(|(marker, _)| heard.newest.contains(marker));
        self.heard.lock().unwrap().push(heard);

        let id = self.ids.fetch_add(1, Ordering::Relaxed);
        let (block, deltas, stop) = match rule.map_or(&Reply::Say("OK."), |(_, reply)| reply) {
            Reply::Say(text) => {
                let words = text
                    .split_inclusive(' ')
                    .map(|word| json!({"type": "text_delta", "text": word}));
                (json!({"type": "text", "text": ""}), words.collect(), "end_turn")
            }
            Reply::Use(name, input) => (
                json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
                vec![json!({"type": "input_json_delta", "partial_json": input.to_string()})],
                "tool_use",
            ),
            Reply::Fail(status, kind, message) => {
                let error = json!({"type": "error", "error": {"type": kind, "message": message}});
                return (*status, "application/json", error.to_string());
            }
        };
        let message = json!({
            "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": request["model"],
            "content": [], "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
        });
        let mut events = vec![
            json!({"type": "message_start", "message": message}),
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
        ];
        events.extend(
            deltas
                .iter()
                .map(|delta| json!({"type": "content_block_delta", "index": 0, "delta": delta})),
        );
        events.extend([
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
            json!({"type": "message_stop"}),
        ]);
        let event = |event: &Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
        };
        (200, "text/event-stream", events.iter().map(event).collect())
    }
}

fn read_request(stream: &TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    Ok((target.to_owned(), serde_json::from_slice(&body).unwrap_or_default()))
}

/// Every string in a value, a line each.
fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(fields) => fields.values().map(strings).collect(),
        _ => String::new(),
    }
}
