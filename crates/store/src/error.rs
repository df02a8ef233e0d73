//! What can go wrong with the store, and what to do about it.

use std::path::PathBuf;

use inspan_core::UserError;
use inspan_core::import::ImportCounts;
use inspan_sys::IoError;
use rusqlite::ErrorCode;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the database holds a record that cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] IoError),
    #[error("{} is not a database of inspan's", .0.display())]
    Unrelated(PathBuf),
    #[error("{} is damaged: {why}", path.display())]
    Damaged { path: PathBuf, why: String },
    #[error("{} has format {found}, from a newer inspan; this one reads up to {supported}", path.display())]
    Newer { path: PathBuf, found: u32, supported: u32 },
    #[error("{} has format {found}, from a development build that was never released", path.display())]
    Unreleased { path: PathBuf, found: u32 },
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error("there is no database at {}", .0.display())]
    Missing(PathBuf),
    #[error("nothing was imported, as the counts differ: read {read}; stored {stored}")]
    CountsDiffer { read: Box<ImportCounts>, stored: Box<ImportCounts> },
}

impl From<StoreError> for UserError {
    fn from(error: StoreError) -> Self {
        let message = error.to_string();
        let remedy = match error {
            StoreError::Io(error) => return error.into(),
            StoreError::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                    "close the other program that has the database locked, and try again"
                }
                Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                    "free some disk space, and try again"
                }
                _ => "run `inspan db check`",
            },
            StoreError::CountsDiffer { .. } => "run `inspan db check`",
            StoreError::Newer { .. } => "upgrade inspan; the file was not touched",
            StoreError::Unreleased { .. } => {
                "open it once with inspan 0.1.0, or move it away to start afresh; the file was not touched"
            }
            StoreError::Exists(_) => "choose another name; a backup overwrites nothing",
            StoreError::Missing(_) => "check the path; the first task makes the database",
            StoreError::Record(_) | StoreError::Unrelated(_) | StoreError::Damaged { .. } => {
                "put a sound backup in its place with `inspan db restore FILE`"
            }
        };
        Self::failure(message, remedy)
    }
}
