//! The tables, and the numbered migrations that make them.

use std::path::Path;
use std::time::Duration;

use inspan_sys::faults;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::{Result, StoreError, backup};

/// "insp", in the file's header.
const APPLICATION_ID: u32 = 0x696e_7370;
/// How long a write waits for another program's lock.
const PATIENCE: Duration = Duration::from_secs(15);

/// Migration `n` takes a database from format `n` to `n + 1`. A released one never changes.
const MIGRATIONS: [&str; 7] = [
    "CREATE TABLE tasks (
         id      INTEGER PRIMARY KEY,
         token   TEXT NOT NULL UNIQUE,
         settled INTEGER NOT NULL,
         data    TEXT NOT NULL
     ) STRICT;
     CREATE INDEX unsettled_tasks ON tasks (id) WHERE NOT settled;
     CREATE TABLE orders (
         task INTEGER PRIMARY KEY REFERENCES tasks,
         key  TEXT,
         data TEXT NOT NULL
     ) STRICT;
     CREATE INDEX orders_by_key ON orders (key) WHERE key IS NOT NULL;
     CREATE TABLE events (
         seq  INTEGER PRIMARY KEY,
         task INTEGER NOT NULL REFERENCES tasks,
         data TEXT NOT NULL
     ) STRICT;
     CREATE INDEX events_by_task ON events (task, seq);
     CREATE TABLE grants (data TEXT PRIMARY KEY) STRICT;
     CREATE TABLE counters (only INTEGER PRIMARY KEY CHECK (only = 1), data TEXT NOT NULL) STRICT;",
    "CREATE TABLE requests (id TEXT PRIMARY KEY, at INTEGER NOT NULL, reply TEXT NOT NULL) STRICT;
     CREATE INDEX requests_by_age ON requests (at);",
    "CREATE TABLE ledger (only INTEGER PRIMARY KEY CHECK (only = 1), data TEXT NOT NULL) STRICT;",
    "CREATE TABLE schedules (id INTEGER PRIMARY KEY, data TEXT NOT NULL) STRICT;
     CREATE INDEX settled_tasks ON tasks (data ->> 'status_since') WHERE settled;",
    "CREATE TABLE notes (repo TEXT PRIMARY KEY, text TEXT NOT NULL) STRICT;
     CREATE TABLE spans (
         seq   INTEGER PRIMARY KEY AUTOINCREMENT,
         trace TEXT NOT NULL,
         id    TEXT NOT NULL,
         data  TEXT NOT NULL,
         UNIQUE (trace, id)
     ) STRICT;
     CREATE TABLE imports (id INTEGER PRIMARY KEY, data TEXT NOT NULL) STRICT;
     CREATE TABLE artifacts (
         seq  INTEGER PRIMARY KEY,
         task INTEGER NOT NULL REFERENCES tasks,
         data TEXT NOT NULL
     ) STRICT;
     CREATE INDEX artifacts_by_task ON artifacts (task, seq);",
    "-- No table changes. An older program would take a run on a worker for a dead one of its own.",
    "UPDATE tasks SET data = json_set(data, '$.settings.sandbox',
        iif(data ->> '$.settings.sandbox' IS NULL, 'off', 'required'));
    UPDATE schedules SET data = json_set(data, '$.settings.sandbox',
        iif(data ->> '$.settings.sandbox' IS NULL, 'auto', 'required'));",
];

/// The format that this program writes.
pub const VERSION: u32 = MIGRATIONS.len() as u32;

/// What a migration must not lose a row of.
const COUNTED: [&str; 4] = ["tasks", "orders", "events", "grants"];

/// Opens a file that exists, without writing to it.
pub(crate) fn open(path: &Path) -> Result<Connection> {
    if !path.is_file() {
        return Err(StoreError::Missing(path.to_owned()));
    }
    // Not read-only: such a connection leaves `-wal` and `-shm` files behind when it closes.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(PATIENCE)?;
    Ok(connection)
}

/// The file's format; 0 if it is empty. Refuses what this program must not touch.
pub(crate) fn version(connection: &Connection, path: &Path) -> Result<u32> {
    let header = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| Ok((row.get::<_, i64>(0)?, row.get::<_, i64>(1)?, row.get::<_, i64>(2)?)),
    );
    let path = path.to_owned();
    match header {
        Ok((0, 0, 0)) => Ok(0),
        Ok((id, ..)) if id != i64::from(APPLICATION_ID) => Err(StoreError::Unrelated(path)),
        Ok((_, found, _)) => match u32::try_from(found) {
            Ok(found @ 1..=VERSION) => Ok(found),
            Ok(0) | Err(_) => Err(StoreError::Unrelated(path)),
            Ok(found) => Err(StoreError::Newer { path, found }),
        },
        Err(error) => Err(match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => StoreError::Unrelated(path),
            Some(ErrorCode::DatabaseCorrupt) => {
                StoreError::Damaged { path, why: error.to_string() }
            }
            _ => error.into(),
        }),
    }
}

pub(crate) fn validate(connection: &Connection, path: &Path) -> Result<()> {
    let verdict = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0));
    match verdict.unwrap_or_else(|error| error.to_string()) {
        verdict if verdict == "ok" => Ok(()),
        why => Err(StoreError::Damaged { path: path.to_owned(), why }),
    }
}

/// Brings the database up to date, after a backup beside it.
pub(crate) fn upgrade(connection: &mut Connection, path: &Path) -> Result<()> {
    let found = version(connection, path)?;
    if found != 0 && found != VERSION {
        validate(connection, path)?;
        faults::point("migration-before-backup");
        backup::copy(connection, &backup::free_name(path, &format!("format-{found}")))?;
        faults::point("migration-after-backup");
    }
    migrate(connection, path, &MIGRATIONS[found as usize..])
}

/// The same with no backup, for a file that is itself a copy.
pub(crate) fn upgrade_copy(connection: &mut Connection, path: &Path) -> Result<()> {
    let found = version(connection, path)?;
    migrate(connection, path, &MIGRATIONS[found as usize..])
}

fn migrate(connection: &mut Connection, path: &Path, migrations: &[&str]) -> Result<()> {
    if migrations.is_empty() {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let before = counts(&transaction);
    for migration in migrations {
        transaction.execute_batch(migration)?;
    }
    if before.is_some() && before != counts(&transaction) {
        let why = "migrating it would lose records, so it was left as it was".to_owned();
        return Err(StoreError::Damaged { path: path.to_owned(), why });
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", VERSION)?;
    faults::point("migration-before-commit");
    transaction.commit()?;
    faults::point("migration-after-commit");
    Ok(())
}

/// `None` for a new database, which has no tables yet.
fn counts(connection: &Connection) -> Option<Vec<i64>> {
    let count =
        |table| connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |r| r.get(0));
    COUNTED.into_iter().map(|table| count(table).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_that_loses_a_row_is_rolled_back() {
        let (mut connection, path) = (Connection::open_in_memory().unwrap(), Path::new("db"));
        migrate(&mut connection, path, &MIGRATIONS).unwrap();
        connection.execute("INSERT INTO grants VALUES ('x')", []).unwrap();

        let error = migrate(&mut connection, path, &["DELETE FROM grants"]).unwrap_err();
        assert!(error.to_string().contains("would lose records"), "{error}");
        assert_eq!(counts(&connection), Some(vec![0, 0, 0, 1]));
    }
}
