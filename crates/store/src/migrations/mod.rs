//! The migrations from each format to the next.
//!
//! A migration runs SQL and rewrites stored JSON. It sees records as [`Value`]s and never as the
//! types of `core`, so those are free to change after it. A released migration never changes.

mod format_7;

use std::path::Path;

use inspan_sys::faults;
use rusqlite::{Connection, Transaction, TransactionBehavior};
use serde_json::Value;

use crate::{Result, StoreError};

type Migration = fn(&Transaction) -> Result<()>;

/// In order, starting from [`OLDEST`].
const MIGRATIONS: [Migration; 1] = [format_7::migrate];

/// The format of the first release.
pub(crate) const OLDEST: u32 = 6;

/// The format that this program writes.
pub const VERSION: u32 = OLDEST + MIGRATIONS.len() as u32;

/// "insp", in the file's header.
pub(crate) const APPLICATION_ID: u32 = 0x696e_7370;

/// The tables from which a migration must not lose a row, under each name that they have had.
const COUNTED_TABLES: [&str; 6] = ["tasks", "orders", "specs", "events", "grants", "schedules"];

/// Takes a database from `format` to [`VERSION`] in one transaction. Format 0 is an empty file.
pub(crate) fn run(connection: &mut Connection, path: &Path, format: u32) -> Result<()> {
    if format == VERSION {
        return Ok(());
    }
    let applied = format.saturating_sub(OLDEST) as usize;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if format == 0 {
        transaction.execute_batch(include_str!("format_6.sql"))?;
    }
    apply(transaction, path, &MIGRATIONS[applied..])
}

fn apply(transaction: Transaction, path: &Path, migrations: &[Migration]) -> Result<()> {
    let before = row_counts(&transaction)?;
    for migration in migrations {
        migration(&transaction)?;
    }
    if before != row_counts(&transaction)? {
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

fn row_counts(connection: &Connection) -> rusqlite::Result<Vec<i64>> {
    let mut counts = Vec::new();
    for table in COUNTED_TABLES {
        if connection.table_exists(None, table)? {
            let sql = format!("SELECT count(*) FROM {table}");
            counts.push(connection.query_row(&sql, [], |row| row.get(0))?);
        }
    }
    Ok(counts)
}

/// Applies `change` to the JSON in the `data` column of every row, one row in memory at a time.
fn rewrite(transaction: &Transaction, table: &str, change: impl Fn(&mut Value)) -> Result<()> {
    let mut list = transaction.prepare(&format!("SELECT rowid FROM {table}"))?;
    let mut read = transaction.prepare(&format!("SELECT data FROM {table} WHERE rowid = ?"))?;
    let mut write = transaction.prepare(&format!("UPDATE {table} SET data = ? WHERE rowid = ?"))?;
    let ids = list.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()?;
    for id in ids {
        let text: String = read.query_one([id], |row| row.get(0))?;
        let mut record = serde_json::from_str(&text)?;
        change(&mut record);
        write.execute((record.to_string(), id))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn database_with_a_grant() -> Connection {
        let mut connection = Connection::open_in_memory().unwrap();
        run(&mut connection, Path::new("db"), 0).unwrap();
        connection.execute(r#"INSERT INTO grants VALUES ('{"n":1}')"#, []).unwrap();
        connection
    }

    fn grant(connection: &Connection) -> String {
        connection.query_one("SELECT data FROM grants", [], |row| row.get(0)).unwrap()
    }

    fn renumber(transaction: &Transaction) -> Result<()> {
        rewrite(transaction, "grants", |grant| grant["n"] = 2.into())
    }

    fn delete(transaction: &Transaction) -> Result<()> {
        Ok(transaction.execute_batch("DELETE FROM grants")?)
    }

    #[test]
    fn a_migration_can_rewrite_records() {
        let mut connection = database_with_a_grant();
        apply(connection.transaction().unwrap(), Path::new("db"), &[renumber]).unwrap();
        assert_eq!(grant(&connection), r#"{"n":2}"#);
    }

    #[test]
    fn a_migration_that_loses_a_row_is_rolled_back_with_its_rewrites() {
        let mut connection = database_with_a_grant();
        let transaction = connection.transaction().unwrap();
        let error = apply(transaction, Path::new("db"), &[renumber, delete]).unwrap_err();
        assert!(error.to_string().contains("would lose records"), "{error}");
        assert_eq!(grant(&connection), r#"{"n":1}"#);
    }
}
