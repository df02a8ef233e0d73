//! A host's permit, journal and socket: one JSON object a line.

use std::path::PathBuf;
use std::time::Duration;

use inspan_core::allow::Allowed;
use inspan_core::{Environment, Mode, RunEvent, Verdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Of the journal and the frames.
pub const VERSION: u32 = 1;
pub const FRAME_BYTES: usize = 24 << 20;
/// How far behind a viewer may fall.
pub const LAG_BYTES: usize = 32 << 20;

/// The daemon's answer to the host that holds a run's permit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub environment: Environment,
    pub driver: Driver,
    pub messages: Vec<Letter>,
    pub allowed: Allowed,
    pub timeout: Option<Duration>,
    pub stall_after: Option<Duration>,
    pub log_limit: u64,
}

/// How a host speaks to its process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Driver {
    Script,
    Command,
    Claude { mode: Mode, resumes: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    pub id: String,
    pub text: String,
}

/// A line of the journal, which is also a frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub seq: u64,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: RunEvent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Controller,
    Observer,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToHost {
    Hello {
        role: Role,
        from: Option<u64>,
        /// Leaves out what is only for people to read.
        #[serde(default)]
        lifecycle_only: bool,
    },
    Deliver(Letter),
    Answer {
        request: String,
        verdict: Verdict,
    },
    /// Ends the turn and so the run, as TERM to the host does.
    Interrupt,
    Bye,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromHost {
    Welcome {
        role: Role,
        seq: u64,
        snapshot: Snapshot,
    },
    Ack {
        id: String,
        ok: bool,
        detail: String,
    },
    /// Text as it streams. The whole of it follows as an entry.
    Delta {
        text: String,
    },
    Error {
        code: ErrorCode,
        message: String,
    },
    #[serde(untagged)]
    Entry(Entry),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub version: u32,
    pub pid: Option<u32>,
    /// What has streamed of the text that is being written.
    pub partial: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorCode {
    ReadOnly,
    FrameOverflow,
    Lagged,
    Malformed,
}

/// A frame as it is sent, with its newline.
pub fn line(frame: &impl Serialize) -> String {
    // Frames hold no map with odd keys, and paths are checked to be UTF-8 where they come in.
    serde_json::to_string(frame).unwrap_or_default() + "\n"
}
