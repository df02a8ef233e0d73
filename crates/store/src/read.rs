//! Reading the store. A reader never waits for the writer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use inspan_core::event::Event;
use inspan_core::import::Artifact;
use inspan_core::planner_input::CommandReply;
use inspan_core::schedule::Schedule;
use inspan_core::spec::TaskSpec;
use inspan_core::trace::{Span, SpanId, TraceId};
use inspan_core::world::IdCounters;
use inspan_core::{RandomId, Task, TaskId, World};
use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

use crate::{Result, database_file};

pub struct Reader {
    pub(crate) connection: Connection,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = database_file::open(path)?;
        database_file::format(&connection, path)?;
        connection.pragma_update(None, "query_only", true)?;
        database_file::limit_cache(&connection)?;
        Ok(Self { connection })
    }

    /// What the planner starts from, with the default policy.
    pub fn world(&self) -> Result<World> {
        let schedules = self.records::<Arc<Schedule>>("SELECT data FROM schedules", [])?;
        let mut world = World {
            schedules: schedules.into_iter().map(|schedule| (schedule.id, schedule)).collect(),
            grants: Arc::new(self.records("SELECT data FROM grants", [])?.into_iter().collect()),
            notes: Arc::new(
                self.records("SELECT json_array(repo, text) FROM notes", [])?.into_iter().collect(),
            ),
            imports: Arc::new(self.records("SELECT data FROM imports ORDER BY id", [])?),
            counters: self.counters()?,
            shared: self.records("SELECT data FROM ledger", [])?.pop().unwrap_or_default(),
            ..World::default()
        };
        self.select("WHERE NOT settled", [], |task| {
            world.tasks.add(task);
            None::<()>
        })?;
        world.load(world.awaited(), |id| self.task(id))?;
        Ok(world)
    }

    pub fn counters(&self) -> Result<IdCounters> {
        Ok(self.records("SELECT data FROM counters", [])?.pop().unwrap_or_default())
    }

    pub fn task(&self, id: TaskId) -> Result<Option<Task>> {
        Ok(self.tasks("WHERE id = ?", [id.0])?.pop())
    }

    pub fn task_with_token(&self, token: &RandomId) -> Result<Option<TaskId>> {
        Ok(self.records("SELECT json_quote(id) FROM tasks WHERE token = ?", [&token.0])?.pop())
    }

    pub fn tasks_with_key(&self, key: &str) -> Result<Vec<TaskId>> {
        Ok(self.tasks("WHERE key = ?", [key])?.iter().map(|task| task.id).collect())
    }

    /// What `keep` makes of each task, oldest first. One task is in memory at a time.
    pub fn filter_map<T>(&self, keep: impl FnMut(Task) -> Option<T>) -> Result<Vec<T>> {
        self.select("", [], keep)
    }

    /// Up to `most` of the tasks that settled last. A task is read only if its spec is wanted.
    pub fn newest_settled(
        &self,
        most: usize,
        wants_spec: impl Fn(TaskId, &TaskSpec) -> bool,
        wants: impl Fn(&Task) -> bool,
    ) -> Result<Vec<Task>> {
        let mut statement = self.connection.prepare_cached(
            "SELECT id, specs.data FROM tasks CROSS JOIN specs ON task = id
             WHERE settled ORDER BY tasks.data ->> 'status_since' DESC",
        )?;
        let mut rows = statement.query([])?;
        let mut found = Vec::new();
        while found.len() < most
            && let Some(row) = rows.next()?
        {
            let id = TaskId(row.get(0)?);
            if wants_spec(id, &serde_json::from_str(&row.get::<_, String>(1)?)?) {
                found.extend(self.task(id)?.filter(&wants));
            }
        }
        Ok(found)
    }

    /// The repositories of the last thousand tasks, the newest first.
    pub fn recent_repos(&self) -> Result<Vec<PathBuf>> {
        self.records(
            "SELECT repo.value -> 'path' AS found
             FROM (SELECT task, data FROM specs ORDER BY task DESC LIMIT 1000), json_each(data, '$.repos') AS repo
             GROUP BY found ORDER BY max(task) DESC",
            [],
        )
    }

    /// A task's last 500 events, oldest first.
    pub fn last_events(&self, task: TaskId) -> Result<Vec<Event>> {
        let newest = "SELECT seq, data FROM events WHERE task = ? ORDER BY seq DESC LIMIT 500";
        self.records(&format!("SELECT data FROM ({newest}) ORDER BY seq"), [task.0])
    }

    /// Up to 500 events after `seq`.
    pub fn events(&self, seq: u64, task: Option<TaskId>) -> Result<Vec<Event>> {
        let seq = i64::try_from(seq).unwrap_or(i64::MAX);
        match task {
            Some(task) => self.records(
                "SELECT data FROM events WHERE task = ? AND seq > ? ORDER BY seq LIMIT 500",
                (task.0, seq),
            ),
            None => {
                self.records("SELECT data FROM events WHERE seq > ? ORDER BY seq LIMIT 500", [seq])
            }
        }
    }

    pub fn artifacts(&self, task: TaskId) -> Result<Vec<Artifact>> {
        self.records("SELECT data FROM artifacts WHERE task = ? ORDER BY seq", [task.0])
    }

    /// In the order in which they were last written.
    pub fn spans(&self, trace: &TraceId) -> Result<Vec<Span>> {
        self.records("SELECT data FROM spans WHERE trace = ? ORDER BY seq", [&trace.0])
    }

    pub fn has_span(&self, trace: &TraceId, id: &SpanId) -> Result<bool> {
        let sql = "SELECT 1 FROM spans WHERE trace = ? AND id = ?";
        Ok(self.connection.prepare_cached(sql)?.exists([&trace.0, &id.0])?)
    }

    /// Up to two trace ids with this prefix. Ids are in hex, so `g` sorts after every digit.
    pub fn traces_from(&self, prefix: &str) -> Result<Vec<TraceId>> {
        self.records(
            "SELECT DISTINCT json_quote(trace) FROM spans WHERE trace BETWEEN ?1 AND ?1 || 'g' LIMIT 2",
            [prefix],
        )
    }

    /// The newest spans that have no parent, oldest first.
    pub fn newest_roots(&self) -> Result<Vec<Span>> {
        let newest =
            "SELECT * FROM spans WHERE data ->> 'parent' IS NULL ORDER BY seq DESC LIMIT 30";
        self.records(&format!("SELECT data FROM ({newest}) ORDER BY seq"), [])
    }

    /// The newest span's `seq`, or 0 if there are no spans.
    pub fn newest_span(&self) -> Result<u64> {
        Ok(self
            .records("SELECT json_quote(seq) FROM spans ORDER BY seq DESC LIMIT 1", [])?
            .pop()
            .unwrap_or(0))
    }

    /// Up to 500 spans that were written after `seq`, and the `seq` of the last.
    pub fn spans_after(&self, seq: u64) -> Result<Option<(u64, Vec<Span>)>> {
        let sql =
            "SELECT json_array(seq, json(data)) FROM spans WHERE seq > ? ORDER BY seq LIMIT 500";
        let (seqs, spans): (Vec<u64>, _) =
            self.records::<(u64, Span)>(sql, [seq.cast_signed()])?.into_iter().unzip();
        Ok(seqs.last().map(|last| (*last, spans)))
    }

    /// The stored reply to a request that was already handled.
    pub fn reply(&self, request: &str) -> Result<Option<CommandReply>> {
        Ok(self.records("SELECT data FROM requests WHERE id = ?", [request])?.pop())
    }

    fn tasks(&self, filter: &str, params: impl Params) -> Result<Vec<Task>> {
        self.select(filter, params, Some)
    }

    fn select<T>(
        &self,
        filter: &str,
        params: impl Params,
        mut keep: impl FnMut(Task) -> Option<T>,
    ) -> Result<Vec<T>> {
        let sql = format!(
            "SELECT tasks.data, specs.data FROM tasks JOIN specs ON task = id {filter} ORDER BY id"
        );
        let mut statement = self.connection.prepare_cached(&sql)?;
        let mut rows = statement.query(params)?;
        let mut kept = Vec::new();
        // The open statement holds a snapshot, so the runs that are read below match their task.
        while let Some(row) = rows.next()? {
            let mut task: Task = serde_json::from_str(&row.get::<_, String>(0)?)?;
            task.spec = serde_json::from_str(&row.get::<_, String>(1)?)?;
            task.runs = self
                .records("SELECT data FROM runs WHERE task = ? ORDER BY position", [task.id.0])?;
            kept.extend(keep(task));
        }
        Ok(kept)
    }

    /// `sql` selects one column, of JSON.
    pub(crate) fn records<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let rows = statement.query_map(params, |row| row.get::<_, String>(0))?;
        rows.map(|text| Ok(serde_json::from_str(&text?)?)).collect()
    }
}
