//! Another tool's SQLite file. It is read from a copy: even a read-only connection would write
//! `-wal` and `-shm` files beside the original.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::UserError;
use inspan_sys::{IoContext, files};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::Value;

pub(crate) struct Database {
    connection: Connection,
    original: PathBuf,
    tables: Vec<String>,
}

impl Database {
    pub(crate) fn open(path: &Path, scratch: &Path) -> Result<Self, UserError> {
        let original = files::resolve(path);
        let copy = scratch.join("source.db");
        // The log may hold commits that the main file lacks, and the journal rolls back a partial one.
        for suffix in ["", "-wal", "-journal"] {
            let from = files::with_suffix(&original, suffix);
            if from.exists() {
                let mut to = files::append(&files::with_suffix(&copy, suffix))?;
                fs::File::open(&from)
                    .and_then(|mut from| std::io::copy(&mut from, &mut to))
                    .at("copy", &from)?;
            }
        }
        let connection = Connection::open(&copy).map_err(|error| unreadable(&original, &error))?;
        let mut database = Self { connection, original, tables: Vec::new() };
        let tables = database.select("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
        database.tables =
            tables.iter().filter_map(|table| Some(table["name"].as_str()?.into())).collect();
        Ok(database)
    }

    pub(crate) fn version(&self) -> Result<u64, UserError> {
        Ok(self.select("PRAGMA user_version")?[0]["user_version"].as_u64().unwrap_or(0))
    }

    pub(crate) fn has(&self, table: &str) -> bool {
        self.tables.iter().any(|name| name == table)
    }

    /// In the order in which they were written.
    pub(crate) fn rows(&self, table: &'static str) -> Result<Vec<Value>, UserError> {
        if !self.has(table) {
            return Err(UserError::bad_input(
                format!("{} has no table `{table}`", self.original.display()),
                "check that it is that tool's database and is intact; nothing was changed",
            ));
        }
        self.select(&format!("SELECT * FROM {table} ORDER BY rowid"))
    }

    /// The same, for a table that not every version has.
    pub(crate) fn rows_if_any(&self, table: &'static str) -> Result<Vec<Value>, UserError> {
        if self.has(table) { self.rows(table) } else { Ok(Vec::new()) }
    }

    fn select(&self, sql: &str) -> Result<Vec<Value>, UserError> {
        let read = || {
            let mut statement = self.connection.prepare(sql)?;
            let names: Vec<String> = statement.column_names().map(Into::into).collect();
            let rows = statement.query_map([], |row| {
                let field =
                    |(index, name): (usize, &String)| Ok((name.clone(), json(row.get_ref(index)?)));
                names
                    .iter()
                    .enumerate()
                    .map(field)
                    .collect::<rusqlite::Result<_>>()
                    .map(Value::Object)
            });
            rows?.collect::<rusqlite::Result<_>>()
        };
        read().map_err(|error| unreadable(&self.original, &error))
    }
}

fn json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}

fn unreadable(path: &Path, error: &rusqlite::Error) -> UserError {
    UserError::bad_input(
        format!("cannot read {}: {error}", path.display()),
        "check that it is that tool's database, or give the path of a backup of it",
    )
}
