//! Backing the store up, checking it, and putting a backup in its place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use inspan_core::{Command, Counters, Input, TaskId, plan};
use inspan_sys::{At, Lock, faults, files};
use jiff::Timestamp;
use rusqlite::Connection;

use crate::{Reader, Records, Result, Store, StoreError, schema};

/// SQLite's files beside a database.
const COMPANIONS: [&str; 3] = ["-wal", "-shm", "-journal"];

#[derive(Debug)]
pub struct Restored {
    /// Where the database that was replaced now is.
    pub kept: Option<PathBuf>,
    pub paused: Vec<TaskId>,
}

/// A file that is removed, with its companions, however its maker ends.
struct Staging(PathBuf);

impl Staging {
    /// Clears away what a killed process left under the same name.
    fn beside(path: &Path) -> Result<Self> {
        let staged = files::with_suffix(path, ".staging");
        drop(Self(staged.clone()));
        files::append(&staged).map_err(|error| error.source).at("write", path)?;
        Ok(Self(staged))
    }

    /// Fills it with a consistent copy, even while the daemon writes.
    fn fill(&self, source: &Connection) -> Result<()> {
        source.execute("VACUUM INTO CAST(? AS TEXT)", [self.0.as_os_str().as_encoded_bytes()])?;
        self.flush()
    }

    fn flush(&self) -> Result<()> {
        Ok(File::open(&self.0).and_then(|file| file.sync_all()).at("write", &self.0)?)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        for suffix in COMPANIONS.into_iter().chain([""]) {
            let _ = fs::remove_file(files::with_suffix(&self.0, suffix));
        }
    }
}

/// Reads every record. Returns how many tasks there are.
pub fn check(database: &Path) -> Result<usize> {
    let reader = Reader::open(database)?;
    let version = schema::version(&reader.connection, database)?;
    if version == 0 {
        return Ok(0);
    }
    schema::validate(&reader.connection, database)?;
    // An older format can be read only once it has been migrated, so a copy is.
    if version != schema::VERSION {
        let copy = Staging::beside(&std::env::temp_dir().join(inspan_sys::random_token().0))?;
        copy.fill(&schema::open(database)?)?;
        schema::upgrade_copy(&mut schema::open(&copy.0)?, database)?;
        return check(&copy.0);
    }
    reader.world()?;
    let tasks = reader.filter_map(|task| Some(task.id))?;
    let mut seq = 0;
    while let Some(event) = reader.events(seq, None)?.pop() {
        seq = event.seq;
    }
    let counters = reader.counters()?;
    if counters.task < tasks.last().map_or(0, |id| id.0) || counters.event < seq {
        let why = "its counters are behind its records".to_owned();
        return Err(StoreError::Damaged { path: database.to_owned(), why });
    }
    Ok(tasks.len())
}

pub fn back_up(database: &Path, to: &Path) -> Result<()> {
    let connection = schema::open(database)?;
    schema::version(&connection, database)?;
    schema::validate(&connection, database)?;
    copy(&connection, to)
}

/// Returns the backup, which is named after the reason for it.
pub fn back_up_beside(database: &Path, why: &str) -> Result<PathBuf> {
    let backup = free_name(database, why);
    back_up(database, &backup).map(|()| backup)
}

pub(crate) fn copy(source: &Connection, to: &Path) -> Result<()> {
    if to.symlink_metadata().is_ok() {
        return Err(StoreError::Exists(to.to_owned()));
    }
    let staging = Staging::beside(to)?;
    staging.fill(source)?;
    fs::rename(&staging.0, to).at("write", to)?;
    Ok(files::sync_parent(to)?)
}

/// `inspan.db.WHY.N.bak`, for the first N that is free.
pub(crate) fn free_name(database: &Path, why: &str) -> PathBuf {
    let name = |n: u32| files::with_suffix(database, &format!(".{why}.{n}.bak"));
    name((1..).find(|n| name(*n).symlink_metadata().is_err()).unwrap_or_default())
}

/// Replaces the database. No id up to `floor`, or in the database that is replaced, is given again.
pub fn restore(
    database: &Path,
    backup: &Path,
    floor: Counters,
    _daemon_lock: &Lock,
) -> Result<Restored> {
    let source = schema::open(backup)?;
    if schema::version(&source, backup)? == 0 {
        return Err(StoreError::Unrelated(backup.to_owned()));
    }
    schema::validate(&source, backup)?;
    let staging = Staging::beside(database)?;
    staging.fill(&source)?;
    drop(source);

    let mut connection = schema::open(&staging.0)?;
    schema::upgrade_copy(&mut connection, backup)?;
    let used = Reader::open(database).and_then(|replaced| replaced.counters()).unwrap_or_default();
    let paused = hold(Store { reader: Reader { connection } }, floor.max(used))?;
    check(&staging.0)?;
    staging.flush()?;

    let kept = database.exists().then(|| set_aside(database)).transpose()?;
    // An old log beside the new file would be played into it.
    COMPANIONS.iter().try_for_each(|it| files::remove(&files::with_suffix(database, it)))?;
    faults::point("restore-before-rename");
    fs::rename(&staging.0, database).at("replace", database)?;
    files::sync_parent(database)?;
    Ok(Restored { kept, paused })
}

/// Pauses every unfinished task, since the world has moved on from the backup.
fn hold(mut store: Store, floor: Counters) -> Result<Vec<TaskId>> {
    let before = store.world()?;
    let mut raised = before.clone();
    raised.counters = before.counters.max(floor);
    let Ok(plan) = plan(&raised, Input::Command(Command::Restored), Timestamp::now()) else {
        unreachable!("the planner refuses nothing about a restored database");
    };
    let records = Records { events: plan.events, spans: plan.spans, ..Records::default() };
    store.commit(&before, &plan.world, &records)?;
    Ok(plan.reply.tasks)
}

/// Keeps the bytes as they are, sound or not, and leaves the database in place.
fn set_aside(database: &Path) -> Result<PathBuf> {
    let kept = free_name(database, "replaced");
    for suffix in ["", "-wal"] {
        let (from, to) = (files::with_suffix(database, suffix), files::with_suffix(&kept, suffix));
        if from.exists() {
            fs::copy(&from, &to).and_then(|_| File::open(&to)?.sync_all()).at("write", &to)?;
        }
    }
    Ok(kept)
}
