//! Importing from another tool: validate, back up, store in one transaction, and report.

mod arrivals;
mod rehousing;
mod repos;

use std::collections::BTreeSet;
use std::sync::Arc;

use inspan_core::{
    Command, Import, ImportCounts, Input, Refusal, Reply, Shipment, Task, Token, plan,
};
use inspan_import::Legacy;
use inspan_protocol::import::{ImportReport, ImportRequest, UndoRequest};
use inspan_sys::{faults, files};
use jiff::Timestamp;

use self::arrivals::Porter;
use crate::api::Call;
use crate::state::Daemon;

impl Daemon {
    pub(crate) async fn import(
        self: &Arc<Self>,
        request: ImportRequest,
        call: &Call,
    ) -> Result<ImportReport, Refusal> {
        let _only = self.importing.lock().await;
        if let Some(reply) = call.earlier_reply(self)? {
            return self.import_report(reply.import);
        }
        let is_dry = request.dry_run;
        let (shipment, tokens) = self.offload(move |daemon| daemon.prepare_import(request)).await?;
        let report = match shipment {
            Ok(shipment) if is_dry || shipment.import.keys.is_empty() => {
                Ok(ImportReport::of(&shipment.import))
            }
            Ok(shipment) => self.store_import(shipment, call).await,
            Err(refusal) => Err(refusal),
        };
        self.forget_each_unless_owned(tokens).await.and(report)
    }

    /// Removes the newest import, if none of it has been worked on.
    pub(crate) async fn undo_import(
        self: &Arc<Self>,
        request: UndoRequest,
        call: &Call,
    ) -> Result<ImportReport, Refusal> {
        let _only = self.importing.lock().await;
        let report =
            |it: &Import| ImportReport { warnings: Vec::new(), already: 0, ..ImportReport::of(it) };
        // A repeat must not undo the import before it.
        if let Some(Reply { undone, .. }) = call.earlier_reply(self)? {
            let reused =
                || Refusal::conflict("the request's id has been used", "give it a new one");
            return undone.as_deref().map(report).ok_or_else(reused);
        }
        let world = self.world();
        let import =
            world.imports.iter().rfind(|it| request.tool.is_none_or(|tool| tool == it.tool));
        let import = import.ok_or_else(|| {
            Refusal::conflict(
                "there is no import to undo",
                "`inspan import --help` shows how to make one",
            )
        })?;
        let own = BTreeSet::from_iter(import.tasks.iter().copied());
        let concerned = move |task: Task| {
            let is_concerned = task.related().chain([task.id]).any(|id| own.contains(&id));
            is_concerned.then_some((task.id, task.token))
        };
        let concerned = self.offload(|daemon| daemon.scan(concerned)).await?;
        let (tasks, mut tokens): (Vec<_>, Vec<_>) = concerned.into_iter().unzip();
        tokens.extend(
            import.schedules.iter().filter_map(|id| Some(world.schedule(*id).ok()?.token.clone())),
        );
        let command = Command::UndoImport { import: import.id, tasks };
        call.make(self, command).await?;
        faults::point("import-after-undoing");
        self.forget_each_unless_owned(tokens).await?;
        Ok(report(import))
    }

    /// Also returns the tokens under which files have been written, even if it then failed.
    fn prepare_import(
        &self,
        ImportRequest { tool, path, dry_run, environment }: ImportRequest,
    ) -> Result<(Result<Shipment, Refusal>, Vec<Token>), Refusal> {
        let (environment, scratch) = (self.inherit(environment), self.home.import_scratch());
        files::remove(&scratch)?;
        files::private_dir(&scratch)?;
        let legacy = inspan_import::read(tool, path.as_deref(), &environment, &scratch);
        files::remove(&scratch)?;
        let Legacy { source, mut entries, warnings } = legacy?;

        let world = self.world();
        let earlier = world.imports.iter().filter(|import| import.tool == tool);
        let taken: BTreeSet<&String> = earlier.flat_map(|import| &import.keys).collect();
        let already = entries.extract_if(.., |entry| taken.contains(&entry.key)).count();
        let import = Import {
            id: 0,
            tool,
            keys: entries.iter().map(|entry| entry.key.clone()).collect(),
            counts: ImportCounts::default(),
            already,
            warnings: if entries.is_empty() { Vec::new() } else { warnings },
            source,
            backup: None,
            tasks: Vec::new(),
            schedules: Vec::new(),
        };
        let mut porter = Porter::new(self, environment, dry_run)?;
        let shipment = porter.carry(import, entries).and_then(|shipment| {
            let shipment = Arc::new(shipment);
            let trial = Command::Import(Arc::clone(&shipment));
            plan(&world, Input::Command(trial), Timestamp::now())?;
            Ok(Arc::unwrap_or_clone(shipment))
        });
        Ok((shipment, porter.tokens))
    }

    async fn store_import(
        self: &Arc<Self>,
        mut shipment: Shipment,
        call: &Call,
    ) -> Result<ImportReport, Refusal> {
        faults::point("import-before-backup");
        let back_up = |it: &Self| Ok(inspan_store::back_up_beside(&it.home.database(), "import")?);
        shipment.import.backup = Some(self.offload(back_up).await?);
        faults::point("import-after-backup");
        let reply = call.make(self, Command::Import(Arc::new(shipment))).await?;
        self.keep_last_task_id();
        faults::point("import-before-reply");
        self.import_report(reply.import)
    }

    fn import_report(&self, id: Option<u32>) -> Result<ImportReport, Refusal> {
        let world = self.world();
        let import = world.imports.iter().find(|import| Some(import.id) == id);
        import
            .map(ImportReport::of)
            .ok_or_else(|| Refusal::conflict("the import has been undone since", "run it again"))
    }
}
