//! The database file: opening it, reading its format, and copying it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use inspan_sys::{IoContext, files};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::migrations::{APPLICATION_ID, OLDEST, VERSION};
use crate::{Result, StoreError};

/// How long a write waits for another program's lock.
const BUSY_TIMEOUT: Duration = Duration::from_secs(15);

/// The suffixes of the files that SQLite keeps beside a database.
pub(crate) const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];

/// Opens a file that exists, without writing to it.
pub(crate) fn open(path: &Path) -> Result<Connection> {
    if !path.is_file() {
        return Err(StoreError::Missing(path.to_owned()));
    }
    // Not read-only: such a connection leaves `-wal` and `-shm` files behind when it closes.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

/// For a connection that stays open. Open tasks are in memory, and the system caches the file too.
pub(crate) fn limit_cache(connection: &Connection) -> Result<()> {
    const PAGES: u32 = 32;
    Ok(connection.pragma_update(None, "cache_size", PAGES)?)
}

/// The file's format, or 0 if it is empty. Fails for a file that this program must not touch.
pub(crate) fn format(connection: &Connection, path: &Path) -> Result<u32> {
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
            Ok(0) | Err(_) => Err(StoreError::Unrelated(path)),
            Ok(found @ ..OLDEST) => Err(StoreError::Unreleased { path, found }),
            Ok(found @ OLDEST..=VERSION) => Ok(found),
            Ok(found) => Err(StoreError::Newer { path, found, supported: VERSION }),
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

pub(crate) fn check_integrity(connection: &Connection, path: &Path) -> Result<()> {
    let verdict = connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0));
    match verdict.unwrap_or_else(|error| error.to_string()) {
        verdict if verdict == "ok" => Ok(()),
        why => Err(StoreError::Damaged { path: path.to_owned(), why }),
    }
}

/// Writes a consistent copy of `source`, and never overwrites a file.
pub(crate) fn copy(source: &Connection, to: &Path) -> Result<()> {
    if to.symlink_metadata().is_ok() {
        return Err(StoreError::Exists(to.to_owned()));
    }
    let staged = StagedCopy::beside(to, source)?;
    fs::rename(&staged.path, to).at("write", to)?;
    Ok(files::sync_parent(to)?)
}

/// `inspan.db.WHY.N.bak`, for the first N that is free.
pub(crate) fn backup_path(database: &Path, why: &str) -> PathBuf {
    let name = |n: u32| files::with_suffix(database, &format!(".{why}.{n}.bak"));
    name((1..).find(|n| name(*n).symlink_metadata().is_err()).unwrap_or_default())
}

/// A temporary copy of a database. Dropping it removes the copy and its side files.
pub(crate) struct StagedCopy {
    pub(crate) path: PathBuf,
}

impl StagedCopy {
    /// The copy is consistent even while the daemon writes to `source`.
    pub(crate) fn beside(path: &Path, source: &Connection) -> Result<Self> {
        let staged = Self { path: files::with_suffix(path, ".staging") };
        // A killed process may have left files under the same name.
        staged.remove();
        files::append(&staged.path).map_err(|error| error.source).at("write", path)?;
        let name = staged.path.as_os_str().as_encoded_bytes();
        source.execute("VACUUM INTO CAST(? AS TEXT)", [name])?;
        staged.sync()?;
        Ok(staged)
    }

    pub(crate) fn sync(&self) -> Result<()> {
        Ok(File::open(&self.path).and_then(|file| file.sync_all()).at("write", &self.path)?)
    }

    fn remove(&self) {
        for suffix in SIDE_FILES.into_iter().chain([""]) {
            let _ = fs::remove_file(files::with_suffix(&self.path, suffix));
        }
    }
}

impl Drop for StagedCopy {
    fn drop(&mut self) {
        self.remove();
    }
}
