//! Writing the store.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use inspan_core::{Artifact, Event, Reply, Span, TaskId, World};
use inspan_sys::{Lock, files};
use jiff::Timestamp;
use rusqlite::{Params, Transaction, TransactionBehavior};
use serde_json::to_string as json;

use crate::{Reader, Result, imports, schema};

/// How long a repeat of a request is recognised, in seconds.
const REQUESTS_KEPT: i64 = 7 * 86_400;

/// What is stored with a change.
#[derive(Default)]
pub struct Records {
    pub events: Vec<Event>,
    pub spans: Vec<Span>,
    pub artifacts: Vec<(TaskId, Artifact)>,
    /// To the requests that caused it.
    pub replies: BTreeMap<String, Reply>,
}

pub struct Store {
    pub(crate) reader: Reader,
}

impl Store {
    /// Opens the database, making or migrating it if need be. The lock is the right to do so.
    pub fn open(path: &Path, _daemon_lock: &Lock) -> Result<Self> {
        // SQLite would let everyone read a file that it made itself.
        files::append(path)?;
        let mut connection = schema::open(path)?;
        schema::upgrade(&mut connection, path)?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        Ok(Self { reader: Reader { connection } })
    }

    /// Stores how `after` differs from `before`, and what goes with that: all, durably, or nothing.
    pub fn commit(&mut self, before: &World, after: &World, records: &Records) -> Result<()> {
        // An event raises a counter, and an artifact comes with its task.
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
        if before.ledger != after.ledger {
            execute(&transaction, "REPLACE INTO ledger VALUES (1, ?)", [json(&after.ledger)?])?;
        }
        execute(&transaction, "REPLACE INTO counters VALUES (1, ?)", [json(&after.counters)?])?;
        imports::record(&transaction, &before.imports, &after.imports)?;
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
    changed(&before.tasks, &after.tasks).next().is_none()
        && before.counters == after.counters
        && before.grants == after.grants
        && before.schedules == after.schedules
        && before.notes == after.notes
        && Arc::ptr_eq(&before.imports, &after.imports)
        && before.ledger == after.ledger
}

fn write_tasks(to: &Transaction, before: &World, after: &World) -> Result<()> {
    for (id, task) in changed(&before.tasks, &after.tasks) {
        let sql = "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT (id) DO UPDATE SET settled = ?3, data = ?4";
        execute(to, sql, (id.0, &task.token.0, task.is_settled(), json(task)?))?;
        if !before.tasks.get(id).is_some_and(|was| Arc::ptr_eq(&was.order, &task.order)) {
            let row = (id.0, &task.order.key, json(&task.order)?);
            execute(to, "REPLACE INTO orders VALUES (?, ?, ?)", row)?;
        }
    }
    Ok(())
}

fn write_history(to: &Transaction, records: &Records) -> Result<()> {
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
    for grant in after.grants.difference(&before.grants) {
        execute(to, "INSERT INTO grants VALUES (?)", [json(grant)?])?;
    }
    for grant in before.grants.difference(&after.grants) {
        execute(to, "DELETE FROM grants WHERE data = ?", [json(grant)?])?;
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

fn write_replies(to: &Transaction, replies: &BTreeMap<String, Reply>) -> Result<()> {
    let now = Timestamp::now().as_second();
    for (request, reply) in replies {
        execute(to, "DELETE FROM requests WHERE at < ?", [now - REQUESTS_KEPT])?;
        execute(to, "INSERT INTO requests VALUES (?, ?, ?)", (request, now, json(reply)?))?;
    }
    Ok(())
}

fn execute(transaction: &Transaction, sql: &str, params: impl Params) -> Result<()> {
    transaction.prepare_cached(sql)?.execute(params)?;
    Ok(())
}
