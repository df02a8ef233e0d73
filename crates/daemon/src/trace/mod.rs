//! Moving spans in and out: storing those that were recorded while no daemon ran, and exporting all
//! of them to a collector.

mod exporter;
mod otlp_client;

use std::path::PathBuf;
use std::sync::Arc;

use inspan_core::UserError;
use inspan_core::planner_input::Command;
use inspan_core::trace::Span;
use inspan_sys::{Home, files};

pub(crate) use self::exporter::{Exporter, LastExportError};
pub use self::otlp_client::OtlpClient;
use crate::blocking_calls::{RunBlocking, blocking};
use crate::engine::EngineHandle;
use crate::log_errors::LogErrorExt;
use crate::state_reader::StateReader;

#[derive(Clone)]
pub(crate) struct OfflineSpanImporter {
    home: Arc<Home>,
    engine: EngineHandle,
    state: StateReader,
}

impl OfflineSpanImporter {
    pub(crate) fn new(home: Arc<Home>, engine: EngineHandle, state: StateReader) -> Self {
        Self { home, engine, state }
    }

    /// Moves span files into the store. This also waits for every span that is on its way there.
    pub(crate) async fn collect(self) {
        let collected = async {
            let (paths, spans) = self.offload(Self::read_files).await?;
            self.engine.command(Command::Record(spans), None).await?;
            blocking(move || Ok(paths.iter().try_for_each(|path| files::remove(path))?)).await
        };
        collected.await.or_log("store the spans that were recorded without a daemon");
    }

    fn read_files(&self) -> Result<(Vec<PathBuf>, Vec<Span>), UserError> {
        let mut paths = Vec::new();
        let mut spans = Vec::new();
        for path in files::children(&self.home.loose_spans()) {
            // The file may be half written, or another request may have just collected it.
            let Ok(bytes) = std::fs::read(&path) else { continue };
            let Ok(mut span) = serde_json::from_slice::<Span>(&bytes) else { continue };
            if let Some(parent) = &span.parent
                && !self.state.read(|store| store.has_span(&span.trace, parent))?
            {
                span.parent = None;
            }
            paths.push(path);
            spans.push(span);
        }
        Ok((paths, spans))
    }
}
