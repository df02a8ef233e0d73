//! How far a background loop has got through the store's records. It is kept in a file, so that the
//! next daemon goes on from there.

use std::path::PathBuf;

use inspan_sys::{IoContext, files};

use crate::blocking_calls::RunBlocking;
use crate::log_errors::LogErrorExt;

pub(crate) struct CursorFile(pub(crate) PathBuf);

impl CursorFile {
    pub(crate) async fn load(&self) -> Option<u64> {
        let text = self.0.offload(|path| Ok(std::fs::read_to_string(path).at("read", path)?));
        text.await.ok()?.parse().ok()
    }

    pub(crate) async fn save(&self, seq: u64) {
        let saved = self
            .0
            .offload(move |path| Ok(std::fs::write(path, seq.to_string()).at("write", path)?));
        saved.await.or_log("save a cursor");
    }

    pub(crate) async fn remove(&self) {
        self.0.offload(|path| Ok(files::remove(path)?)).await.or_log("remove a cursor");
    }
}
