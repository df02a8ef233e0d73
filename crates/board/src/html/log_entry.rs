//! An entry of a log, as the page's script gets it.

use inspan_protocol::api::LogItem;
use serde::Serialize;

use crate::{LogEntry, LogEntryKind, markdown};

#[derive(Serialize)]
pub struct RenderedLogEntry {
    #[serde(flatten)]
    entry: LogEntry,
    /// An agent's reply, rendered and escaped.
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<String>,
}

impl RenderedLogEntry {
    pub fn of(item: &LogItem) -> Option<Self> {
        let entry = LogEntry::of(item)?;
        let html = (entry.kind == LogEntryKind::Text)
            .then(|| markdown::to_html(&entry.text).into_string());
        Some(Self { entry, html })
    }
}
