//! A scripted stand-in for the providers' APIs, on loopback.

mod provider_formats;

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use self::provider_formats::{ProviderFormat, ReplyPart};

pub const INPUT_TOKENS: u64 = 1_000;
pub const OUTPUT_TOKENS: u64 = 100;

#[derive(Clone)]
pub enum Reply {
    Say(&'static str),
    /// Runs a command, with whatever shell tool the agent offers.
    Shell(String),
    /// The same, asking to leave the sandbox if the agent has one.
    Escalate(String),
    /// A tool's name and input.
    Use(&'static str, Value),
    /// The name and input of one of inspan's MCP tools.
    Tool(&'static str, Value),
    /// That reply, reporting this many input tokens.
    WithTokens(u64, Box<Reply>),
    /// Each of these in turn, one for each request, before any other rule counts again.
    Steps(Vec<Reply>),
    /// An HTTP status, with the error's type and message.
    Fail(u16, &'static str, &'static str),
    /// An HTTP status, with the whole error.
    Error(u16, Value),
}

impl Reply {
    pub fn bash(command: &str) -> Self {
        Self::Shell(command.to_owned())
    }
}

/// What one request held.
#[derive(Clone, Debug)]
pub struct ReceivedRequest {
    /// All that came after the model's last reply: messages and tool results.
    pub newest: String,
    pub history: String,
    /// The request's path and body.
    pub whole: String,
}

pub struct MockModelServer {
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    rules: Mutex<Vec<(&'static str, Reply)>>,
    /// What is left of a `Steps`.
    steps: Mutex<VecDeque<Reply>>,
    requests: Mutex<Vec<ReceivedRequest>>,
    /// Lines for the head of every response.
    headers: Mutex<String>,
    ids: AtomicUsize,
}

impl MockModelServer {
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

    /// From now on, every response has these headers.
    pub fn send_headers(&self, headers: &[(String, String)]) {
        let lines = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        *self.state.headers.lock().unwrap() = lines.collect();
    }

    /// The requests whose newest part holds `marker`.
    pub fn requests_with(&self, marker: &str) -> Vec<ReceivedRequest> {
        self.state
            .requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.newest.contains(marker))
            .cloned()
            .collect()
    }

    /// The path and body of every request so far.
    pub fn received(&self) -> String {
        self.requests_with("").into_iter().map(|requests| requests.whole).collect()
    }
}

impl Drop for MockModelServer {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        for requests in self.requests_with("") {
            let end =
                requests.newest.floor_char_boundary(requests.newest.len().saturating_sub(300));
            eprintln!("The model received: …{:?}", &requests.newest[end..]);
        }
    }
}

impl State {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let (target, body) = read_request(stream)?;
        let request: Value = serde_json::from_str(&body).unwrap_or_default();
        let (status, kind, body) = match ProviderFormat::of(&target)
            .map(|dialect| self.reply(dialect, &target, &request))
        {
            Some(Ok(events)) => (200, "text/event-stream", events),
            Some(Err((status, error))) => (status, "application/json", error.to_string()),
            None if target.contains("count") => {
                (200, "application/json", json!({"input_tokens": 1, "totalTokens": 1}).to_string())
            }
            None => (404, "application/json", "{}".to_owned()),
        };
        let length = body.len();
        let headers = self.headers.lock().unwrap().clone();
        write!(
            stream,
            "HTTP/1.1 {status} Scripted\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\n\
             {headers}x-should-retry: false\r\nconnection: close\r\n\r\n{body}"
        )
    }

    fn choose(&self, newest: &str) -> Reply {
        let mut steps = self.steps.lock().unwrap();
        if steps.is_empty() {
            let rules = self.rules.lock().unwrap();
            match rules.iter().find(|(marker, _)| newest.contains(marker)) {
                Some((_, Reply::Steps(replies))) => steps.extend(replies.iter().cloned()),
                Some((_, reply)) => return reply.clone(),
                None => {}
            }
        }
        steps.pop_front().unwrap_or(Reply::Say("OK."))
    }

    fn reply(
        &self,
        dialect: ProviderFormat,
        target: &str,
        request: &Value,
    ) -> Result<String, (u16, Value)> {
        let id = self.ids.fetch_add(1, Ordering::Relaxed);
        // A request for a title, or the like, is not part of the conversation.
        let Some(shell) = provider_formats::shell_tool(request) else {
            return Ok(dialect.events(id, &ReplyPart::Say("Title"), INPUT_TOKENS));
        };
        let turns = ["messages", "input", "contents"]
            .iter()
            .find_map(|name| request[name].as_array())
            .map_or(&[][..], Vec::as_slice);
        let is_reply = |turn: &Value| {
            turn["role"] == "assistant"
                || turn["role"] == "model"
                || turn["type"] == "function_call"
        };
        let replied = turns.iter().rposition(is_reply).map_or(0, |last| last + 1);
        let newest = strings(&turns[replied..].into());
        let history = strings(&turns.into());
        let reply = &self.choose(&newest);
        self.requests.lock().unwrap().push(ReceivedRequest {
            newest,
            history,
            whole: format!("{target} {request}"),
        });

        let (reply, tokens) = match reply {
            Reply::WithTokens(tokens, reply) => (&**reply, *tokens),
            reply => (reply, INPUT_TOKENS),
        };
        let step = match reply {
            Reply::WithTokens(..) | Reply::Steps(_) => unreachable!("these do not nest"),
            Reply::Tool(name, input) => ReplyPart::Use(&dialect.tool(name), input.clone()),
            Reply::Say(text) => ReplyPart::Say(text),
            Reply::Use(name, input) => ReplyPart::Use(name, input.clone()),
            Reply::Shell(command) | Reply::Escalate(command) if shell == "run_commands" => {
                ReplyPart::Use(shell, json!({"commands": [command]}))
            }
            Reply::Shell(command) | Reply::Escalate(command)
                if dialect != ProviderFormat::Responses =>
            {
                ReplyPart::Use(shell, json!({"command": command, "description": "Work"}))
            }
            Reply::Shell(command) => ReplyPart::Use(
                shell,
                json!({"cmd": command, "login": false, "yield_time_ms": 30_000}),
            ),
            Reply::Escalate(command) => {
                let input = json!({"cmd": command, "login": false, "yield_time_ms": 30_000, "sandbox_permissions": "require_escalated", "justification": "Work"});
                ReplyPart::Use(shell, input)
            }
            Reply::Error(status, error) => {
                return Err((*status, json!({"type": "error", "error": error})));
            }
            Reply::Fail(status, kind, message) => {
                return Err((
                    *status,
                    json!({"type": "error", "error": {"type": kind, "code": status, "message": message}}),
                ));
            }
        };
        Ok(dialect.events(id, &step, tokens))
    }
}

/// The target and the body of an HTTP request.
pub fn read_request(stream: &TcpStream) -> io::Result<(String, String)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let target = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    Ok((target.to_owned(), String::from_utf8_lossy(&body).into_owned()))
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
