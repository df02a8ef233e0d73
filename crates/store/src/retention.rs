//! Removing old events and spans.

use std::path::Path;

use inspan_core::TaskId;
use inspan_core::trace::TraceId;
use jiff::Timestamp;

use crate::{Reader, Result, database_file};

/// A connection of its own, as finding what is old reads whole tables. Each removal is one short
/// transaction, of rows that no plan reads. Only the daemon may use it.
pub struct Pruner(Reader);

/// The events of a settled task, up to the last that it had when it was found.
pub struct OldEvents {
    pub task: TaskId,
    last: i64,
}

impl Pruner {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = database_file::open(path)?;
        // A removal that a power cut undoes is made again.
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        Ok(Self(Reader { connection }))
    }

    /// For each settled task that has had no event since `time`.
    pub fn events_before(&self, time: Timestamp) -> Result<Vec<OldEvents>> {
        let sql = "SELECT json_array(task, seq) FROM events JOIN tasks ON id = task
                   WHERE seq IN (SELECT max(seq) FROM events GROUP BY task) AND settled
                   AND unixepoch(events.data ->> 'at') <= ?";
        let found = self.0.records(sql, [time.as_second()])?;
        Ok(found.into_iter().map(|(task, last)| OldEvents { task, last }).collect())
    }

    pub fn remove_events(&self, events: &OldEvents) -> Result<()> {
        let sql = "DELETE FROM events WHERE task = ? AND seq <= ?";
        self.0.connection.prepare_cached(sql)?.execute((events.task.0, events.last))?;
        Ok(())
    }

    /// Removes each trace whose spans had all ended by `time`, so that none is left in part.
    pub fn remove_traces_before(&self, time: Timestamp) -> Result<()> {
        let sql = "SELECT json_array(trace, max(seq)) FROM spans GROUP BY trace
                   HAVING min(coalesce(unixepoch(data ->> 'ended_at') <= ?, false))";
        for (trace, last) in self.0.records::<(TraceId, i64)>(sql, [time.as_second()])? {
            let sql = "DELETE FROM spans WHERE trace = ? AND seq <= ?";
            self.0.connection.prepare_cached(sql)?.execute((trace.0, last))?;
        }
        Ok(())
    }
}
