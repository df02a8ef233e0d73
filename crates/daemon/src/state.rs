//! What the parts of the daemon share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use inspan_core::{Environment, Refusal, Task, TaskId, World};
use inspan_forge::ApiCache;
use inspan_store::{Reader, Store, StoreError};
use inspan_sys::{At, Home};
use jiff::Timestamp;
use tokio::sync::{RwLock, mpsc, watch};
use tokio::task::JoinError;

use crate::api::Relayed;
use crate::catalog::Scanner;
use crate::engine::Engine;
use crate::live_config::LiveConfig;
use crate::pools::Stations;
use crate::spares::Spares;
use crate::trace::otlp::{self, Exporter};
use crate::web::Web;
use crate::{janitor, notifier};

pub(crate) struct Daemon {
    pub(crate) home: Home,
    /// For tasks that no shell added.
    pub(crate) environment: Environment,
    pub(crate) version: String,
    pub(crate) started_at: Timestamp,
    pub(crate) config: Arc<LiveConfig>,
    pub(crate) engine: Engine,
    /// The world as it was last stored.
    pub(crate) world: watch::Receiver<Arc<World>>,
    /// Held for reading by each landing.
    pub(crate) landings: RwLock<()>,
    /// Held by an import, or by its undoing.
    pub(crate) importing: tokio::sync::Mutex<()>,
    pub(crate) scanner: Scanner,
    pub(crate) web: Web,
    pub(crate) apis: ApiCache,
    pub(crate) exporter: Exporter,
    pub(crate) stations: Stations,
    pub(crate) spares: Spares,
    /// Has one more holder for each host that the daemon is connected to.
    pub(crate) following: Arc<()>,
    /// Takes the connections that runs on workers make.
    pub(crate) callers: mpsc::UnboundedSender<Relayed>,
    reader: Mutex<Reader>,
    stop: watch::Sender<Option<Stop>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Runs go on.
    Daemon,
    Everything,
}

impl Daemon {
    pub(crate) fn start(
        home: Home,
        environment: Environment,
        store: Store,
        callers: mpsc::UnboundedSender<Relayed>,
    ) -> Result<Arc<Self>, Refusal> {
        let environment = home.hand_on(environment);
        let config = Arc::new(LiveConfig::load(&home, &environment));
        let reader = Mutex::new(Reader::open(&home.database())?);
        let (newest, newest_span) = (store.counters()?.event, store.newest_span()?);
        let (retire, retired) = mpsc::unbounded_channel();
        let (engine, world) = Engine::start(store, home.clone(), Arc::clone(&config), retire)?;
        let daemon = Arc::new(Self {
            apis: ApiCache::new(&environment),
            home,
            environment,
            version: inspan_sys::version(),
            started_at: Timestamp::now(),
            config,
            engine,
            world,
            landings: RwLock::new(()),
            importing: Default::default(),
            scanner: Scanner::default(),
            web: Web::default(),
            exporter: Exporter::default(),
            stations: Stations::default(),
            spares: Spares::default(),
            following: Arc::default(),
            callers,
            reader,
            stop: watch::Sender::new(None),
        });
        tokio::spawn(janitor::run(Arc::clone(&daemon), retired));
        tokio::spawn(notifier::run(Arc::clone(&daemon), newest));
        tokio::spawn(otlp::run(Arc::clone(&daemon), newest_span));
        // Found out now, so that the first task does not wait for it.
        let dir = daemon.home.dir().to_owned();
        tokio::task::spawn_blocking(move || inspan_sandbox::tier(&dir));
        let collector = Arc::clone(&daemon);
        tokio::spawn(async move { collector.collect_spans().await });
        Ok(daemon)
    }

    pub(crate) fn world(&self) -> Arc<World> {
        Arc::clone(&self.world.borrow())
    }

    /// For quick reads.
    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&Reader) -> Result<T, StoreError>,
    ) -> Result<T, Refusal> {
        Ok(read(&lock(&self.reader))?)
    }

    /// Reads every task that there has ever been. It is slow, so it has a connection of its own.
    pub(crate) fn scan<T>(&self, keep: impl FnMut(Task) -> Option<T>) -> Result<Vec<T>, Refusal> {
        Ok(Reader::open(&self.home.database())?.filter_map(keep)?)
    }

    pub(crate) fn task(&self, id: TaskId) -> Result<Arc<Task>, Refusal> {
        match self.world().tasks.get(&id) {
            Some(task) => Ok(Arc::clone(task)),
            None => {
                self.read(|store| store.task(id))?.map(Arc::new).ok_or_else(|| Refusal::no_task(id))
            }
        }
    }

    /// Does slow work off the thread that answers requests.
    pub(crate) async fn offload<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let daemon = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&daemon)).await.map_err(panicked)?
    }

    /// So that no id is used again, even if the database is lost.
    pub(crate) fn keep_last_task_id(&self) {
        let (path, last) = (self.home.last_task_id(), self.world().counters.task);
        if let Err(error) = std::fs::write(&path, last.to_string()).at("write", &path) {
            tracing::warn!("{error}");
        }
    }

    /// The first reason given stands.
    pub(crate) fn stop(&self, stop: Stop) {
        self.stop.send_modify(|current| *current = current.or(Some(stop)));
    }

    pub(crate) async fn stopping(&self) -> Stop {
        let mut stop = self.stop.subscribe();
        stop.wait_for(Option::is_some).await.ok().and_then(|stop| *stop).unwrap_or(Stop::Daemon)
    }
}

pub(crate) fn panicked(error: JoinError) -> Refusal {
    Refusal::failure(format!("inspan has a bug: {error}"), "see `inspan daemon log`")
}

/// A panic in one request must not fail all that come after it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
