//! Building the daemon's parts, each from the handles that it needs, and running them until it stops.
//!
//! This is the only place that knows all the parts. None of them can reach it.

use std::sync::Arc;
use std::time::Duration;

use axum::middleware;
use inspan_core::{Environment, UserError};
use inspan_store::Store;
use inspan_sys::{Home, IoContext, files};
use jiff::Timestamp;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;

use crate::api::{
    self, ApiListener, AuthorizeAndTrace, CallerMiddleware, StatusApi, StopApi, StreamsApi,
    TaskCommandsApi,
};
use crate::cleanup::Cleaner;
use crate::config_watcher::ConfigWatcher;
use crate::cursor_file::CursorFile;
use crate::engine::EngineHandle;
use crate::executor::Executor;
use crate::forge_clients::ForgeClients;
use crate::forge_sync::ForgeSync;
use crate::import::Importer;
use crate::intake::Intake;
use crate::jobs::JobRunner;
use crate::live_config::LiveConfig;
use crate::notifier::{ChannelErrors, Notifier, ReplyHandler};
use crate::orphaned_worktrees::OrphanFinder;
use crate::pools::{Pools, WorkerCleaner};
use crate::queries::Queries;
use crate::runs::{
    HostConnectionCounter, LaunchRequestBuilder, LocalRunner, PoolRunner, RunSupervisor, Runner,
};
use crate::sandbox::TaskSandboxFactory;
use crate::schedule_runner::ScheduleRunner;
use crate::shutdown::{ShutdownSignal, StopScope};
use crate::spares::{SpareRefiller, Spares};
use crate::task_env_and_attachments::TaskEnvAndAttachments;
use crate::trace::{Exporter, LastExportError, OfflineSpanImporter, OtlpClient};
use crate::web::WebServer;
use crate::{http_responses, keep_awake, web_pages};

/// How long responses that are under way get to finish when the daemon stops.
const RESPONSE_GRACE: Duration = Duration::from_secs(1);

/// Nothing else runs on the async thread until the first `await`, so the start may block.
pub(crate) async fn serve(
    home: Home,
    environment: Environment,
    store: Store,
    ready: &dyn Fn(),
) -> Result<(), UserError> {
    // The basic handles.
    let environment = Arc::new(home.child_environment(environment));
    let home = Arc::new(home);
    let version: Arc<str> = inspan_sys::version().into();
    let shutdown = ShutdownSignal::default();
    let config = LiveConfig::load(&home, &environment);
    let files = TaskEnvAndAttachments::new(home.clone(), environment.clone());
    let newest_event = store.counters()?.event;
    let newest_span = store.newest_span()?;
    let (settled_sender, settled) = mpsc::unbounded_channel();
    let (engine, state) = EngineHandle::start(store, home.clone(), config.clone(), settled_sender)?;

    // Services that several parts use.
    let sandboxes = TaskSandboxFactory::new(files.clone(), config.clone(), state.clone());
    let forges = ForgeClients::new(home.clone(), config.clone(), &environment);
    let pools = Pools::new(files.clone(), config.clone());
    let spares = Spares::new(home.clone());
    let cleaner = Cleaner::new(files.clone(), config.clone(), engine.clone(), state.clone());
    let spans = OfflineSpanImporter::new(home.clone(), engine.clone(), state.clone());
    let export_status = LastExportError::default();
    let connections = HostConnectionCounter::default();
    let notify_problems = ChannelErrors::default();

    // The parts that carry out what the planner decides.
    let (relay_sender, relayed) = mpsc::unbounded_channel();
    let launch_builder = LaunchRequestBuilder::new(files.clone(), config.clone(), state.clone());
    let runners: Vec<Box<dyn Runner>> = vec![
        Box::new(PoolRunner::new(
            launch_builder.clone(),
            pools.clone(),
            sandboxes.clone(),
            relay_sender,
        )),
        Box::new(LocalRunner::new(
            launch_builder,
            files.clone(),
            config.clone(),
            sandboxes.clone(),
        )),
    ];
    let jobs = JobRunner::new(
        engine.clone(),
        state.clone(),
        config.clone(),
        files.clone(),
        sandboxes.clone(),
        forges.clone(),
        spares.clone(),
    );
    let executor = Executor {
        state: state.clone(),
        jobs: jobs.clone(),
        supervisor: RunSupervisor::new(
            home.clone(),
            engine.clone(),
            state.clone(),
            connections.clone(),
            runners,
        ),
        forge_sync: ForgeSync::new(engine.clone(), config.clone(), files.clone(), forges.clone()),
        leftovers: WorkerCleaner::new(
            home.clone(),
            engine.clone(),
            state.clone(),
            pools.clone(),
            sandboxes.clone(),
            cleaner.clone(),
        ),
    };

    // The parts that answer requests.
    let intake = Intake::new(
        state.clone(),
        config.clone(),
        files.clone(),
        sandboxes.clone(),
        forges.clone(),
    );
    let queries = Queries::new(
        state.clone(),
        config.clone(),
        files.clone(),
        sandboxes.clone(),
        pools,
        export_status.clone(),
    );
    let scheduler =
        ScheduleRunner::new(engine.clone(), state.clone(), intake.clone(), cleaner.clone());
    let importer = Importer::new(
        engine.clone(),
        state.clone(),
        config.clone(),
        files.clone(),
        forges,
        spares.clone(),
        cleaner.clone(),
    );

    // The API and the web page.
    let streams = StreamsApi {
        home: home.clone(),
        state: state.clone(),
        queries: queries.clone(),
        shutdown: shutdown.clone(),
    };
    let changes = TaskCommandsApi {
        intake: intake.clone(),
        notify_problems: notify_problems.clone(),
        engine: engine.clone(),
        state: state.clone(),
        queries: queries.clone(),
        cleaner: cleaner.clone(),
        orphans: OrphanFinder::new(
            home.clone(),
            environment.clone(),
            state.clone(),
            spares.clone(),
        ),
    };
    let status = StatusApi {
        home: home.clone(),
        version: version.clone(),
        started_at: Timestamp::now(),
        config: config.clone(),
        state: state.clone(),
        spares: spares.clone(),
        connections,
        notify_problems: notify_problems.clone(),
    };
    let routes = api::common_routes(
        queries.clone(),
        streams.clone(),
        changes,
        status,
        scheduler.clone(),
        importer,
        spans.clone(),
    )
    .merge(api::preview_routes(api::PreviewApi {
        previews: queries.previews().clone(),
        jobs: jobs.clone(),
        state: state.clone(),
        files: files.clone(),
    }));
    let recorder = AuthorizeAndTrace {
        engine: engine.clone(),
        state: state.clone(),
        environment: environment.clone(),
    };
    let web_app = api::web_router(routes.clone(), recorder.clone())
        .layer(middleware::map_response(http_responses::with_json_error))
        .merge(web_pages::routes(queries.clone(), streams));
    let web = WebServer::new(home.web(), web_app, shutdown.clone());
    let notifier = Notifier::new(
        &home,
        state.clone(),
        config.clone(),
        environment.clone(),
        queries,
        web.clone(),
        notify_problems,
    );
    let stopper =
        StopApi { engine: engine.clone(), state: state.clone(), shutdown: shutdown.clone() };
    let guard = CallerMiddleware {
        version: version.clone(),
        config: config.clone(),
        state: state.clone(),
        recorder,
    };
    let router = api::socket_router(routes, stopper, web.clone(), notifier.clone(), guard);

    let socket = home.daemon_socket()?;
    files::remove(&socket)?;
    let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
    let mut terminate = signal(SignalKind::terminate()).at("handle signals for", &socket)?;
    let mut interrupt = signal(SignalKind::interrupt()).at("handle signals for", &socket)?;

    // The background loops.
    let refiller =
        SpareRefiller::new(spares.clone(), config.clone(), state.clone(), environment.clone());
    let answers = ReplyHandler {
        notifier: notifier.clone(),
        intake,
        engine: engine.clone(),
        cleaner: cleaner.clone(),
    };
    let exporter = Exporter {
        state: state.clone(),
        config,
        client: OtlpClient::new(&environment),
        cursor: CursorFile(home.last_exported()),
        status: export_status,
    };
    let config_watcher = ConfigWatcher {
        home: Arc::clone(&home),
        socket: socket.clone(),
        shutdown: shutdown.clone(),
        on_edit: Arc::new(move || {
            engine.wake();
            spares.request_refill();
        }),
    };
    spawn("config watcher", config_watcher.start());
    // Probed now, so that the first task does not wait for it.
    tokio::task::spawn_blocking(move || sandboxes.local_tier());
    spawn("span collector", spans.collect());
    spawn("cleaner", cleaner.run(settled));

    spawn("span exporter", exporter.run(newest_span));
    spawn("refiller", refiller.run());
    spawn("sleep inhibitor", keep_awake::run(state.clone(), environment));
    let executor = spawn("executor", executor.run());
    let scheduler = spawn("scheduler", scheduler.run());
    let server =
        tokio::spawn(api::serve(ApiListener { listener, relayed }, router, shutdown.clone()));
    web.resume().await;
    // After the page is on, so that the first notifications link to it.
    spawn("notifier", notifier.run(CursorFile(home.last_notified()), newest_event));
    spawn("listener for answers", answers.listen());
    tracing::info!(pid = std::process::id(), version = &*version, "started");
    ready();

    let mut worlds = state.subscribe();
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = shutdown.requested() => {}
        _ = worlds.wait_for(|_| false) => tracing::error!("the engine has failed"),
    }
    shutdown.request(StopScope::Daemon);
    executor.abort();
    scheduler.abort();
    let _no_landings = jobs.stop_landings().await;
    let _ = tokio::time::timeout(RESPONSE_GRACE, server).await;
    files::remove(&socket)?;
    tracing::info!("stopped");
    Ok(())
}

/// Spawns a background loop, and logs it by name if it panics.
fn spawn(name: &'static str, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
    let task = tokio::spawn(task);
    let handle = task.abort_handle();
    tokio::spawn(async move {
        if let Err(error) = task.await
            && error.is_panic()
        {
            tracing::error!("the {name} has failed: {error}");
        }
    });
    handle
}
