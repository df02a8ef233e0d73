//! Writing the store.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use inspan_core::{Artifact, Event, Reply, Span, TaskId, World};
use inspan_sys::{Lock, files};
use jiff::Timestamp;
use rusqlite::TransactionBehavior;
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
        let Records { events, spans, artifacts, replies } = records;
        let earlier = |id| before.tasks.get(id);
        let changed = after
            .tasks
            .iter()
            .filter(|(id, task)| !earlier(*id).is_some_and(|earlier| Arc::ptr_eq(earlier, task)));
        let changed: Vec<_> = changed.collect();
        let same_otherwise = before.counters == after.counters
            && before.grants == after.grants
            && before.schedules == after.schedules
            && before.notes == after.notes
            && Arc::ptr_eq(&before.imports, &after.imports)
            && before.ledger == after.ledger;
        if changed.is_empty() && spans.is_empty() && replies.is_empty() && same_otherwise {
            return Ok(());
        }

        let connection = &mut self.reader.connection;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let statement = |sql| transaction.prepare_cached(sql);
        for (id, task) in changed {
            statement(
                "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (id) DO UPDATE SET settled = ?3, data = ?4",
            )?
            .execute((id.0, &task.token.0, task.is_settled(), json(task)?))?;
            if !earlier(id).is_some_and(|earlier| Arc::ptr_eq(&earlier.order, &task.order)) {
                statement("REPLACE INTO orders VALUES (?, ?, ?)")?.execute((
                    id.0,
                    &task.order.key,
                    json(&task.order)?,
                ))?;
            }
        }
        for event in events {
            statement("INSERT INTO events VALUES (?, ?, ?)")?.execute((
                event.seq.cast_signed(),
                event.task.0,
                json(event)?,
            ))?;
        }
        // Replacing a span gives it a new `seq`, so an export sees it again once it has ended.
        for span in spans {
            statement("REPLACE INTO spans (trace, id, data) VALUES (?, ?, ?)")?.execute((
                &span.trace.0,
                &span.id.0,
                json(span)?,
            ))?;
        }
        for (task, artifact) in artifacts {
            statement("INSERT INTO artifacts (task, data) VALUES (?, ?)")?
                .execute((task.0, json(artifact)?))?;
        }
        if before.notes != after.notes {
            statement("DELETE FROM notes")?.execute([])?;
            for (repo, text) in after.notes.iter() {
                statement("INSERT INTO notes VALUES (?, ?)")?
                    .execute((repo.to_string_lossy(), &**text))?;
            }
        }
        for grant in after.grants.difference(&before.grants) {
            statement("INSERT INTO grants VALUES (?)")?.execute([json(grant)?])?;
        }
        for grant in before.grants.difference(&after.grants) {
            statement("DELETE FROM grants WHERE data = ?")?.execute([json(grant)?])?;
        }
        for (id, schedule) in &after.schedules {
            if !before.schedules.get(id).is_some_and(|earlier| Arc::ptr_eq(earlier, schedule)) {
                statement("REPLACE INTO schedules VALUES (?, ?)")?
                    .execute((id.0, json(schedule)?))?;
            }
        }
        for id in before.schedules.keys().filter(|id| !after.schedules.contains_key(id)) {
            statement("DELETE FROM schedules WHERE id = ?")?.execute([id.0])?;
        }
        let now = Timestamp::now().as_second();
        for (request, reply) in replies {
            statement("DELETE FROM requests WHERE at < ?")?.execute([now - REQUESTS_KEPT])?;
            statement("INSERT INTO requests VALUES (?, ?, ?)")?.execute((
                request,
                now,
                json(reply)?,
            ))?;
        }
        if before.ledger != after.ledger {
            statement("REPLACE INTO ledger VALUES (1, ?)")?.execute([json(&after.ledger)?])?;
        }
        statement("REPLACE INTO counters VALUES (1, ?)")?.execute([json(&after.counters)?])?;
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
