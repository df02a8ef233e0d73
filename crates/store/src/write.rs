//! Writing the store.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use inspan_core::event::Event;
use inspan_core::import::Artifact;
use inspan_core::planner_input::CommandReply;
use inspan_core::trace::Span;
use inspan_core::{TaskId, World};
use inspan_sys::{Lock, faults, files};
use jiff::Timestamp;
use rusqlite::{Params, Transaction, TransactionBehavior};
use serde_json::to_string as json;

use crate::{Reader, Result, VERSION, database_file, migrations, task_imports};

/// How long a repeat of a request is recognised, in seconds.
const REQUEST_RETENTION: i64 = 7 * 86_400;

/// What is stored with a change.
#[derive(Default)]
pub struct ChangeRecords {
    pub events: Vec<Event>,
    pub spans: Vec<Span>,
    pub artifacts: Vec<(TaskId, Artifact)>,
    /// The reply to each request that caused the change, by request id.
    pub replies: BTreeMap<String, CommandReply>,
}

pub struct Store {
    pub(crate) reader: Reader,
}

impl Store {
    /// Opens the database, and creates or migrates it if needed. Only the holder of the lock may.
    pub fn open(path: &Path, _daemon_lock: &Lock) -> Result<Self> {
        // SQLite would let everyone read a file that it made itself.
        files::append(path)?;
        let mut connection = database_file::open(path)?;
        let format = database_file::format(&connection, path)?;
        if format != 0 && format != VERSION {
            database_file::check_integrity(&connection, path)?;
            faults::point("migration-before-backup");
            database_file::copy(
                &connection,
                &database_file::backup_path(path, &format!("format-{format}")),
            )?;
            faults::point("migration-after-backup");
        }
        // On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this does nothing.
        connection.pragma_update(None, "fullfsync", true)?;
        migrations::run(&mut connection, path, format)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        database_file::limit_cache(&connection)?;
        Ok(Self { reader: Reader { connection } })
    }

    /// Stores the difference between two worlds, with its records, in one durable transaction.
    pub fn commit(&mut self, before: &World, after: &World, records: &ChangeRecords) -> Result<()> {
        // Events and artifacts need no test here: both come with a change to the world.
        if is_same(before, after) && records.spans.is_empty() && records.replies.is_empty() {
            return Ok(());
        }
        let connection = &mut self.reader.connection;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        write_tasks(&transaction, before, after)?;
        write_history(&transaction, records)?;
        write_notes(&transaction, before, after)?;
        write_grants(&transaction, before, after)?;
        write_schedules(&transaction, before, after)?;
        write_replies(&transaction, &records.replies)?;
        if before.shared != after.shared {
            execute(&transaction, "REPLACE INTO ledger VALUES (1, ?)", [json(&after.shared)?])?;
        }
        execute(&transaction, "REPLACE INTO counters VALUES (1, ?)", [json(&after.counters)?])?;
        task_imports::record(&transaction, &before.imports, &after.imports)?;
        Ok(transaction.commit()?)
    }
}

impl Deref for Store {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

/// The planner copies what it changes, so what is still shared has not changed.
fn changed<'a, K: Ord, V>(
    before: &'a BTreeMap<K, Arc<V>>,
    after: &'a BTreeMap<K, Arc<V>>,
) -> impl Iterator<Item = (&'a K, &'a Arc<V>)> {
    after.iter().filter(|(id, now)| !before.get(id).is_some_and(|was| Arc::ptr_eq(was, now)))
}

fn is_same(before: &World, after: &World) -> bool {
    after.tasks.changed_since(&before.tasks).is_empty()
        && before.counters == after.counters
        && before.grants == after.grants
        && before.schedules == after.schedules
        && before.notes == after.notes
        && Arc::ptr_eq(&before.imports, &after.imports)
        && before.shared == after.shared
}

fn write_tasks(to: &Transaction, before: &World, after: &World) -> Result<()> {
    for id in &after.tasks.changed_since(&before.tasks) {
        let Some(task) = after.tasks.if_loaded(*id) else { continue };
        let sql = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (id) DO UPDATE SET settled = ?3, data = ?4";
        execute(to, sql, (id.0, &task.token.0, !task.must_stay_loaded(), json(task)?))?;
        let old = before.tasks.if_loaded(*id);
        for (position, run) in task.runs.iter().enumerate() {
            if old.and_then(|old| old.runs.get(position)) != Some(run) {
                execute(
                    to,
                    "REPLACE INTO runs VALUES (?, ?, ?)",
                    (id.0, position as u32, json(run)?),
                )?;
            }
        }
        if !old.is_some_and(|old| Arc::ptr_eq(&old.spec, &task.spec)) {
            let row = (id.0, &task.spec.key, json(&task.spec)?);
            execute(to, "REPLACE INTO specs VALUES (?, ?, ?)", row)?;
        }
    }
    Ok(())
}

fn write_history(to: &Transaction, records: &ChangeRecords) -> Result<()> {
    for event in &records.events {
        let row = (event.seq.cast_signed(), event.task.0, json(event)?);
        execute(to, "INSERT INTO events VALUES (?, ?, ?)", row)?;
    }
    // Replacing a span gives it a new `seq`, so an export sees it again once it has ended.
    for span in &records.spans {
        let row = (&span.trace.0, &span.id.0, json(span)?);
        execute(to, "REPLACE INTO spans (trace, id, data) VALUES (?, ?, ?)", row)?;
    }
    for (task, artifact) in &records.artifacts {
        execute(to, "INSERT INTO artifacts (task, data) VALUES (?, ?)", (task.0, json(artifact)?))?;
    }
    Ok(())
}

fn write_notes(to: &Transaction, before: &World, after: &World) -> Result<()> {
    if before.notes != after.notes {
        execute(to, "DELETE FROM notes", [])?;
        for (repo, text) in after.notes.iter() {
            execute(to, "INSERT INTO notes VALUES (?, ?)", (repo.to_string_lossy(), &**text))?;
        }
    }
    Ok(())
}

fn write_grants(to: &Transaction, before: &World, after: &World) -> Result<()> {
    if before.grants != after.grants {
        execute(to, "DELETE FROM grants", [])?;
        for grant in after.grants.iter() {
            execute(to, "INSERT INTO grants VALUES (?)", [json(grant)?])?;
        }
    }
    Ok(())
}

fn write_schedules(to: &Transaction, before: &World, after: &World) -> Result<()> {
    for (id, schedule) in changed(&before.schedules, &after.schedules) {
        execute(to, "REPLACE INTO schedules VALUES (?, ?)", (id.0, json(schedule)?))?;
    }
    for id in before.schedules.keys().filter(|id| !after.schedules.contains_key(id)) {
        execute(to, "DELETE FROM schedules WHERE id = ?", [id.0])?;
    }
    Ok(())
}

fn write_replies(to: &Transaction, replies: &BTreeMap<String, CommandReply>) -> Result<()> {
    let now = Timestamp::now().as_second();
    for (request, reply) in replies {
        execute(to, "DELETE FROM requests WHERE at < ?", [now - REQUEST_RETENTION])?;
        execute(to, "INSERT INTO requests VALUES (?, ?, ?)", (request, now, json(reply)?))?;
    }
    Ok(())
}

fn execute(transaction: &Transaction, sql: &str, params: impl Params) -> Result<()> {
    transaction.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_flushed_through_the_drives_cache() {
        let dir = tempfile::tempdir().unwrap();
        let lock = Lock::try_take(&dir.path().join("lock")).unwrap().unwrap();
        let store = Store::open(&dir.path().join("db"), &lock).unwrap();
        let pragma =
            |name| store.reader.connection.pragma_query_value(None, name, |row| row.get(0));
        assert_eq!(["synchronous", "fullfsync"].map(|name| pragma(name).ok()), [Some(2), Some(1)]);
    }
}
