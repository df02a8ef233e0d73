//! A row or an object of another tool's. Versions differ in their fields, so any may be absent.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use inspan_core::import::ImportedEvent;
use inspan_core::{UserError, text};
use inspan_sys::files::{self, TextError};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;

const FILE_BYTES: usize = 64 << 20;
/// The most that is kept of an event's payload.
const DETAIL_BYTES: usize = 16 << 10;

pub(crate) trait UntypedRow {
    fn field(&self, key: &str) -> &Value;

    /// `None` if it is blank.
    fn text(&self, key: &str) -> Option<&str> {
        self.field(key).as_str().filter(|text| !text.trim().is_empty())
    }

    fn string(&self, key: &str) -> Option<String> {
        self.text(key).map(str::to_owned)
    }

    /// An id, which may be a number. Empty if there is none.
    fn id(&self, key: &str) -> String {
        self.field(key).as_i64().map(|id| id.to_string()).or(self.string(key)).unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self.field(key).as_array().map_or(&[], Vec::as_slice)
    }

    /// A column that holds JSON. Null if it does not.
    fn json(&self, key: &str) -> Value {
        self.text(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// From Unix seconds, or from ISO 8601, in UTC if it names no zone.
    fn time(&self, key: &str) -> Option<Timestamp> {
        if let Some(seconds) = self.field(key).as_i64() {
            return Timestamp::from_second(seconds).ok();
        }
        let text = self.text(key)?;
        text.parse()
            .ok()
            .or_else(|| TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok())
    }

    /// Looks the word at `key` up in `known`. `what` names the record in the error for an unknown word.
    fn status<T: Copy>(&self, what: &str, key: &str, known: &[(&str, T)]) -> Result<T, UserError> {
        let word = self.text(key).unwrap_or_default();
        let found = known.iter().find(|(words, _)| words.split(' ').any(|listed| listed == word));
        found.map(|(_, meaning)| *meaning).ok_or_else(|| {
            let id = text::subject(&self.id("id"));
            fault(format!("{what} {id} has the unknown status `{}`", text::subject(word)))
        })
    }

    fn event(&self, time: &str, kind: &str, payload: &str) -> ImportedEvent {
        ImportedEvent {
            at: self.time(time),
            kind: text::subject(self.text(kind).unwrap_or("event")),
            detail: text::head(self.text(payload).unwrap_or_default(), DETAIL_BYTES),
        }
    }
}

impl UntypedRow for Value {
    fn field(&self, key: &str) -> &Value {
        &self[key]
    }
}

/// Records, by the record that they belong to.
#[derive(Default)]
pub(crate) struct RecordGroups(BTreeMap<String, Vec<Value>>);

impl RecordGroups {
    pub(crate) fn by(key: &str, records: impl IntoIterator<Item = Value>) -> Self {
        let mut groups = Self::default();
        for record in records {
            groups.0.entry(record.id(key)).or_default().push(record);
        }
        groups
    }

    pub(crate) fn take(&mut self, owner: &str) -> Vec<Value> {
        self.0.remove(owner).unwrap_or_default()
    }

    /// A record that nobody has taken, and the owner that it names.
    pub(crate) fn orphan(&self) -> Option<(&str, &Value)> {
        self.0.iter().find_map(|(owner, records)| Some((owner.as_str(), records.first()?)))
    }

    pub(crate) fn remaining(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }
}

/// A record that cannot be imported.
pub(crate) fn fault(message: String) -> UserError {
    UserError::bad_input(
        message,
        "fix or delete that record, and import again; nothing was changed",
    )
}

pub(crate) fn read_file(path: &Path) -> Result<String, TextError> {
    files::read_text(File::open(path)?, FILE_BYTES)
}

/// Null if there is no such file, or it is not JSON.
pub(crate) fn json_in(path: &Path) -> Value {
    read_file(path).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
}
