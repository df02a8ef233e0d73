//! Importing from another tool: validate, back up, store in one transaction, and report.

mod convert;
mod find_work;

use std::collections::BTreeSet;
use std::sync::Arc;

use inspan_core::import::{ImportBatch, ImportCounts, ImportRecord};
use inspan_core::planner_input::{Command, CommandReply, PlannerInput};
use inspan_core::{Environment, RandomId, Task, UserError, World, plan};
use inspan_import::{ImportEntry, SourceToolData};
use inspan_protocol::import::{ImportReport, ImportRequest, UndoRequest};
use inspan_sys::{faults, files};
use jiff::Timestamp;

use self::convert::ImportConverter;
use self::find_work::RepoCache;
use crate::blocking_calls::RunBlocking;
use crate::cleanup::Cleaner;
use crate::engine::EngineHandle;
use crate::forge_clients::ForgeClients;
use crate::live_config::LiveConfig;
use crate::request_context::RequestContext;
use crate::spares::Spares;
use crate::state_reader::StateReader;
use crate::task_env_and_attachments::TaskEnvAndAttachments;

#[derive(Clone)]
pub(crate) struct Importer {
    engine: EngineHandle,
    state: StateReader,
    config: LiveConfig,
    files: TaskEnvAndAttachments,
    forges: ForgeClients,
    spares: Spares,
    cleaner: Cleaner,
    /// Held for the whole of an import or an undo.
    exclusive: Arc<tokio::sync::Mutex<()>>,
}

impl Importer {
    pub(crate) fn new(
        engine: EngineHandle,
        state: StateReader,
        config: LiveConfig,
        files: TaskEnvAndAttachments,
        forges: ForgeClients,
        spares: Spares,
        cleaner: Cleaner,
    ) -> Self {
        Self { engine, state, config, files, forges, spares, cleaner, exclusive: Arc::default() }
    }

    pub(crate) async fn import(
        &self,
        request: ImportRequest,
        call: &RequestContext,
    ) -> Result<ImportReport, UserError> {
        let _exclusive = self.exclusive.lock().await;
        if let Some(reply) = call.earlier_reply(&self.state).await? {
            return self.report(reply.import);
        }
        let is_dry = request.dry_run;
        let (batch, tokens) = self.offload(|importer| importer.prepare(request)).await?;
        let report = match batch {
            Ok(batch) if is_dry || batch.import.keys.is_empty() => {
                Ok(ImportReport::of(&batch.import))
            }
            Ok(batch) => self.store(batch, call).await,
            Err(error) => Err(error),
        };
        self.cleaner.remove_unowned(tokens).await.and(report)
    }

    /// Removes the newest import, if none of it has been worked on.
    pub(crate) async fn undo(
        &self,
        request: UndoRequest,
        call: &RequestContext,
    ) -> Result<ImportReport, UserError> {
        let _exclusive = self.exclusive.lock().await;
        let report = |import: &ImportRecord| ImportReport {
            warnings: Vec::new(),
            already: 0,
            ..ImportReport::of(import)
        };
        // A retried request must not undo the next older import too.
        if let Some(CommandReply { undone, .. }) = call.earlier_reply(&self.state).await? {
            let reused =
                || UserError::conflict("the request's id has been used", "give it a new one");
            return undone.as_deref().map(report).ok_or_else(reused);
        }
        let world = self.state.world();
        let import = world
            .imports
            .iter()
            .rfind(|import| request.tool.is_none_or(|tool| tool == import.tool));
        let import = import.ok_or_else(|| {
            UserError::conflict(
                "there is no import to undo",
                "`inspan import --help` shows how to make one",
            )
        })?;
        let imported = BTreeSet::from_iter(import.tasks.iter().copied());
        let affected = move |task: Task| {
            let is_affected = task.related().chain([task.id]).any(|id| imported.contains(&id));
            is_affected.then_some((task.id, task.token))
        };
        let affected = self.state.offload(|state| state.scan(affected)).await?;
        let (tasks, mut tokens): (Vec<_>, Vec<_>) = affected.into_iter().unzip();
        tokens.extend(
            import.schedules.iter().filter_map(|id| Some(world.schedule(*id).ok()?.token.clone())),
        );
        call.submit(&self.engine, Command::UndoImport { import: import.id, tasks }).await?;
        faults::point("import-after-undoing");
        self.cleaner.remove_unowned(tokens).await?;
        Ok(report(import))
    }

    /// Also returns the tokens under which files were written, even if the conversion then failed.
    fn prepare(
        &self,
        request: ImportRequest,
    ) -> Result<(Result<ImportBatch, UserError>, Vec<RandomId>), UserError> {
        let environment = self.files.environment_for_request(request.environment.clone());
        let world = self.state.world();
        let (import, entries) = self.read_new_entries(&world, &request, &environment)?;
        let config = self.config.require_valid()?;
        let repos = RepoCache::new(&self.state, &config, &self.forges, &environment)?;
        let ports = self.spares.taken_ports(&world);
        let mut converter =
            ImportConverter::new(&self.files, &config, &environment, repos, ports, request.dry_run);
        let batch = converter.convert(import, entries).and_then(|batch| {
            // Planning it without storing finds what the engine would refuse, also for a dry run.
            let batch = Arc::new(batch);
            plan(
                &world,
                PlannerInput::Command(Command::Import(Arc::clone(&batch))),
                Timestamp::now(),
            )?;
            Ok(Arc::unwrap_or_clone(batch))
        });
        Ok((batch, converter.tokens))
    }

    /// Reads the tool's files, and leaves out the entries that an earlier import has.
    fn read_new_entries(
        &self,
        world: &World,
        ImportRequest { tool, path, .. }: &ImportRequest,
        environment: &Environment,
    ) -> Result<(ImportRecord, Vec<ImportEntry>), UserError> {
        let scratch = self.files.home().import_scratch();
        files::remove(&scratch)?;
        files::private_dir(&scratch)?;
        let legacy = inspan_import::read(*tool, path.as_deref(), environment, &scratch);
        files::remove(&scratch)?;
        let SourceToolData { source, mut entries, warnings } = legacy?;

        let earlier = world.imports.iter().filter(|import| import.tool == *tool);
        let taken: BTreeSet<&String> = earlier.flat_map(|import| &import.keys).collect();
        let already = entries.extract_if(.., |entry| taken.contains(&entry.key)).count();
        let import = ImportRecord {
            id: 0,
            tool: *tool,
            keys: entries.iter().map(|entry| entry.key.clone()).collect(),
            counts: ImportCounts::default(),
            already,
            warnings: if entries.is_empty() { Vec::new() } else { warnings },
            source,
            backup: None,
            tasks: Vec::new(),
            schedules: Vec::new(),
        };
        Ok((import, entries))
    }

    async fn store(
        &self,
        mut batch: ImportBatch,
        call: &RequestContext,
    ) -> Result<ImportReport, UserError> {
        faults::point("import-before-backup");
        let backup = self
            .files
            .offload(|files| Ok(inspan_store::back_up_beside(&files.home().database(), "import")?));
        batch.import.backup = Some(backup.await?);
        faults::point("import-after-backup");
        let reply = call.submit(&self.engine, Command::Import(Arc::new(batch))).await?;
        faults::point("import-before-reply");
        self.report(reply.import)
    }

    fn report(&self, id: Option<u32>) -> Result<ImportReport, UserError> {
        let world = self.state.world();
        let import = world.imports.iter().find(|import| Some(import.id) == id);
        import
            .map(ImportReport::of)
            .ok_or_else(|| UserError::conflict("the import has since been undone", "run it again"))
    }
}
