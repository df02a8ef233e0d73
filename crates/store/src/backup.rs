//! `inspan db`: checking the store, backing it up, and restoring a backup.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use inspan_core::planner_input::{Command, PlannerInput};
use inspan_core::world::IdCounters;
use inspan_core::{TaskId, plan};
use inspan_sys::{IoContext, Lock, faults, files};
use jiff::Timestamp;

use crate::database_file::{self, SIDE_FILES, StagedCopy};
use crate::{ChangeRecords, Reader, Result, Store, StoreError, VERSION, migrations};

#[derive(Debug)]
pub struct RestoreResult {
    /// Where the replaced database now is.
    pub kept: Option<PathBuf>,
    pub paused: Vec<TaskId>,
}

/// Reads every record. Returns how many tasks there are.
pub fn check(database: &Path) -> Result<usize> {
    let reader = Reader::open(database)?;
    let format = database_file::format(&reader.connection, database)?;
    if format == 0 {
        return Ok(0);
    }
    database_file::check_integrity(&reader.connection, database)?;
    // An older format is readable only after migration, so check a migrated copy.
    if format != VERSION {
        let temporary = std::env::temp_dir().join(inspan_sys::random_token().0);
        let copy = StagedCopy::beside(&temporary, &database_file::open(database)?)?;
        migrations::run(&mut database_file::open(&copy.path)?, database, format)?;
        return check(&copy.path);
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
    let connection = database_file::open(database)?;
    database_file::format(&connection, database)?;
    database_file::check_integrity(&connection, database)?;
    database_file::copy(&connection, to)
}

/// Returns the backup's path, whose name includes `why`.
pub fn back_up_beside(database: &Path, why: &str) -> Result<PathBuf> {
    let backup = database_file::backup_path(database, why);
    back_up(database, &backup)?;
    Ok(backup)
}

/// Replaces the database. No id up to `floor`, or in the replaced database, is used again.
pub fn restore(
    database: &Path,
    backup: &Path,
    floor: IdCounters,
    _daemon_lock: &Lock,
) -> Result<RestoreResult> {
    let source = database_file::open(backup)?;
    let format = database_file::format(&source, backup)?;
    if format == 0 {
        return Err(StoreError::Unrelated(backup.to_owned()));
    }
    database_file::check_integrity(&source, backup)?;
    let staged = StagedCopy::beside(database, &source)?;
    drop(source);

    let mut connection = database_file::open(&staged.path)?;
    migrations::run(&mut connection, backup, format)?;
    let used = Reader::open(database).and_then(|replaced| replaced.counters()).unwrap_or_default();
    let paused = pause_unfinished(Store { reader: Reader { connection } }, floor.max(used))?;
    check(&staged.path)?;
    staged.sync()?;

    let kept = database.exists().then(|| keep_copy(database)).transpose()?;
    // SQLite would replay an old write-ahead log into the new file.
    for suffix in SIDE_FILES {
        files::remove(&files::with_suffix(database, suffix))?;
    }
    faults::point("restore-before-rename");
    fs::rename(&staged.path, database).at("replace", database)?;
    files::sync_parent(database)?;
    Ok(RestoreResult { kept, paused })
}

/// Repositories and worktrees may have changed since the backup, so no task goes on by itself.
fn pause_unfinished(mut store: Store, floor: IdCounters) -> Result<Vec<TaskId>> {
    let before = store.world()?;
    let mut raised = before.clone();
    raised.counters = before.counters.max(floor);
    let Ok(plan) = plan(&raised, PlannerInput::Command(Command::Restored), Timestamp::now()) else {
        unreachable!("the planner always accepts a restored database");
    };
    let records =
        ChangeRecords { events: plan.events, spans: plan.spans, ..ChangeRecords::default() };
    store.commit(&before, &plan.world, &records)?;
    Ok(plan.reply.tasks)
}

/// Copies the bytes as they are, since the database may be too damaged for SQLite to read.
fn keep_copy(database: &Path) -> Result<PathBuf> {
    let kept = database_file::backup_path(database, "replaced");
    for suffix in ["", "-wal"] {
        let from = files::with_suffix(database, suffix);
        let to = files::with_suffix(&kept, suffix);
        if from.exists() {
            fs::copy(&from, &to).and_then(|_| File::open(&to)?.sync_all()).at("write", &to)?;
        }
    }
    Ok(kept)
}
