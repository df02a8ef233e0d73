//! A run's journal: numbered entries, one JSON object a line.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inspan_core::run::RunEvent;
use inspan_protocol::host::{self, JournalEntry};
use inspan_sys::{IoContext, IoError, files};
use jiff::Timestamp;

pub(crate) struct Journal {
    file: File,
    path: PathBuf,
    seq: u64,
    /// The length of the complete lines on disk.
    length: u64,
    /// What is left of the cap on output; `None` once it has been reached.
    room: Option<u64>,
    /// Lines that could not be written yet, for example because the disk is full.
    unwritten: VecDeque<Line>,
    failing: bool,
}

/// An entry as it is stored and sent.
#[derive(Clone)]
pub(crate) struct Line {
    pub(crate) seq: u64,
    pub(crate) text: Arc<str>,
    pub(crate) is_lifecycle: bool,
}

impl Journal {
    /// Fails if the journal exists, because a run is started only once.
    pub(crate) fn create(path: &Path, limit: u64) -> Result<Self, IoError> {
        let file = File::create_new(path).at("create", path)?;
        path.ancestors().take(2).try_for_each(files::sync_parent)?;
        Ok(Self {
            file,
            path: path.to_owned(),
            seq: 0,
            length: 0,
            room: Some(limit),
            unwritten: VecDeque::new(),
            failing: false,
        })
    }

    /// Returns the lines for viewers, who get output even past the cap. A lifecycle entry is on
    /// disk by then, unless [`Journal::is_behind`].
    pub(crate) fn append(&mut self, event: RunEvent) -> Vec<Line> {
        self.seq += 1;
        let is_lifecycle = event.is_lifecycle();
        let text: Arc<str> =
            host::line(&JournalEntry { seq: self.seq, at: Timestamp::now(), event }).into();
        let line = Line { seq: self.seq, text, is_lifecycle };
        let had_room = self.room.is_some();
        if !is_lifecycle {
            self.room = self.room.and_then(|room| room.checked_sub(line.text.len() as u64));
        }
        if is_lifecycle || self.room.is_some() {
            self.unwritten.push_back(line.clone());
            self.flush();
        }
        let mut lines = vec![line];
        if had_room && self.room.is_none() {
            lines.extend(self.append(RunEvent::Truncated));
        }
        lines
    }

    /// Writes at the end of the last whole line, so that a failed write leaves no torn one behind.
    pub(crate) fn flush(&mut self) {
        while let Some(line) = self.unwritten.front() {
            let written = self.file.write_all_at(line.text.as_bytes(), self.length);
            let sync = |()| if line.is_lifecycle { self.file.sync_data() } else { Ok(()) };
            if let Err(error) = written.and_then(sync).at("write", &self.path) {
                if !std::mem::replace(&mut self.failing, true) {
                    eprintln!("host: {error}; holding the entries until they can be written");
                }
                return;
            }
            self.length += line.text.len() as u64;
            self.unwritten.pop_front();
        }
        self.failing = false;
    }

    pub(crate) fn is_behind(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub(crate) fn seq(&self) -> u64 {
        self.seq
    }

    /// Everything after entry `seq`: the range to read from the file, and the lines not yet
    /// written.
    pub(crate) fn since(&self, seq: u64) -> (JournalRange, impl Iterator<Item = &Line>) {
        let last = self.unwritten.front().map_or(self.seq, |line| line.seq - 1);
        let backlog = JournalRange { path: self.path.clone(), after: seq, last };
        (backlog, self.unwritten.iter().filter(move |line| line.seq > seq))
    }
}

/// The daemon's copy of the journal of a run on another machine.
pub struct JournalReplica {
    file: File,
    path: PathBuf,
    seq: u64,
    length: u64,
    /// Whether the cap on output was reached. A host keeps sending output past its cap.
    is_full: bool,
}

impl JournalReplica {
    pub fn open(path: &Path) -> Result<Self, IoError> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let file = file.at("open", path)?;
        let mut seq = 0;
        let mut length = 0;
        let mut is_full = false;
        let mut lines = BufReader::new(&file);
        let mut line = Vec::new();
        while lines.read_until(b'\n', &mut line).at("read", path)? > 0
            && line.ends_with(b"\n")
            && let Ok(entry) = serde_json::from_slice::<JournalEntry>(&line)
        {
            seq = entry.seq;
            length += line.len() as u64;
            is_full |= entry.event == RunEvent::Truncated;
            line.clear();
        }
        file.set_len(length).at("write", path)?;
        Ok(Self { file, path: path.to_owned(), seq, length, is_full })
    }

    /// The number of the last entry.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// Skips an entry that it already has.
    pub fn append(&mut self, entry: &JournalEntry) -> Result<(), IoError> {
        if entry.seq > self.seq && (!self.is_full || entry.event.is_lifecycle()) {
            let line = host::line(entry);
            self.file.write_all_at(line.as_bytes(), self.length).at("write", &self.path)?;
            self.seq = entry.seq;
            self.length += line.len() as u64;
            self.is_full |= entry.event == RunEvent::Truncated;
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<(), IoError> {
        self.file.sync_data().at("write", &self.path)
    }
}

pub(crate) struct JournalRange {
    path: PathBuf,
    after: u64,
    last: u64,
}

impl JournalRange {
    pub(crate) fn entries(self) -> impl Iterator<Item = io::Result<JournalEntry>> {
        let entries = (self.after < self.last).then(|| read(&self.path, self.after));
        let within = move |entry: &io::Result<JournalEntry>| {
            !entry.as_ref().is_ok_and(|entry| entry.seq > self.last)
        };
        entries.into_iter().flatten().take_while(within)
    }
}

/// The entries after `seq`. A line torn by a crash is skipped, and a missing journal has no
/// entries.
pub fn read(path: &Path, seq: u64) -> impl Iterator<Item = io::Result<JournalEntry>> + use<> {
    let (file, failure) = match File::open(path).and_then(|file| seek_near(file, seq)) {
        Ok(file) => (Some(file), None),
        Err(error) => (None, Some(error).filter(|error| error.kind() != io::ErrorKind::NotFound)),
    };
    let lines = file.into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    let entry = move |line: Vec<u8>| {
        serde_json::from_slice(&line).ok().filter(|entry: &JournalEntry| entry.seq > seq)
    };
    failure.map(Err).into_iter().chain(lines.filter_map(move |line| line.map(entry).transpose()))
}

/// Returns the number of the entry just before the last `bytes` of a journal, and the journal's
/// length.
pub fn before_last(path: &Path, bytes: u64) -> (u64, u64) {
    let Ok(mut file) = File::open(path) else { return (0, 0) };
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    // If the last entry is itself longer than that, it is shown whole.
    let mut starts = std::iter::successors(Some(bytes.max(1)), |bytes| bytes.checked_mul(2))
        .map_while(|bytes| length.checked_sub(bytes));
    let first = starts.find_map(|start| seq_after(&mut file, start));
    (first.map_or(0, |seq| seq.saturating_sub(1)), length)
}

/// Seeks to a little before the entry after `seq`, by binary search. The reader skips the partial
/// line there.
fn seek_near(mut file: File, seq: u64) -> io::Result<File> {
    const NEAR: u64 = 64 << 10;
    let mut low = 0;
    let mut high = file.metadata()?.len();
    while high - low > NEAR && seq > 0 {
        let middle = low + (high - low) / 2;
        match seq_after(&mut file, middle) {
            Some(found) if found <= seq => low = middle,
            _ => high = middle,
        }
    }
    file.seek(SeekFrom::Start(low)).map(|_| file)
}

/// The number of the first complete entry that starts after `offset`.
fn seq_after(file: &mut File, offset: u64) -> Option<u64> {
    file.seek(SeekFrom::Start(offset)).ok()?;
    let line = BufReader::new(file).split(b'\n').nth(1)?.ok()?;
    serde_json::from_slice(&line).ok().map(|entry: JournalEntry| entry.seq)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(text: &str) -> RunEvent {
        RunEvent::Output { text: text.to_owned() }
    }

    fn events(path: &Path) -> Vec<RunEvent> {
        read(path, 0).map(|entry| entry.unwrap().event).collect()
    }

    #[test]
    fn a_full_journal_records_the_truncation_and_keeps_only_lifecycle_entries() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("journal");
        let mut journal = Journal::create(&path, 200).unwrap();
        let end = RunEvent::Settled { request: "r".into() };
        for event in [output("a"), output(&"b".repeat(200)), output("c"), end.clone()] {
            journal.append(event);
        }
        assert_eq!(events(&path), [output("a"), RunEvent::Truncated, end]);
    }

    #[test]
    fn a_journal_is_read_from_any_entry_and_from_near_its_end() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("journal");
        let mut journal = Journal::create(&path, u64::MAX).unwrap();
        for n in 0..300 {
            journal.append(output(&"x".repeat(n * 37 % 5_000)));
        }
        for seq in 0..=300 {
            assert_eq!(
                read(&path, seq).next().map(|entry| entry.unwrap().seq),
                (seq < 300).then_some(seq + 1)
            );
        }
        assert!((290..300).contains(&before_last(&path, 10_000).0));
        assert_eq!((before_last(&path, 1).0, before_last(&path, 1 << 30).0), (299, 0));
    }

    #[test]
    fn entries_are_held_until_a_failing_disk_recovers() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("journal");
        let mut journal = Journal::create(&path, 1_000).unwrap();
        let writable = std::mem::replace(&mut journal.file, File::open(&path).unwrap());
        journal.append(output("a"));
        assert!(journal.is_behind());
        assert_eq!(journal.since(0).1.count(), 1);

        journal.file = writable;
        journal.append(output("b"));
        assert_eq!(events(&path), [output("a"), output("b")]);
    }
}
