//! Noticing, without polling, that the config was edited or the home deleted.

use std::path::PathBuf;
use std::sync::Arc;

use inspan_sys::{Home, files};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::blocking_calls::RunBlocking;
use crate::log_errors::LogErrorExt;
use crate::shutdown::{ShutdownSignal, StopScope};

#[derive(Clone)]
pub(crate) struct ConfigWatcher {
    pub(crate) home: Arc<Home>,
    pub(crate) socket: PathBuf,
    pub(crate) shutdown: ShutdownSignal,
    pub(crate) on_edit: Arc<dyn Fn() + Send + Sync>,
}

impl ConfigWatcher {
    /// Begins to watch at once. The future goes on watching, and follows the config if it becomes a
    /// symlink to another place.
    pub(crate) fn start(self) -> impl Future<Output = ()> {
        let relinked = Arc::new(Notify::new());
        for directory in self.directories() {
            files::private_dir(&directory).or_log("create a directory to watch");
        }
        let mut _watcher = self.watch(Arc::clone(&relinked));
        async move {
            loop {
                relinked.notified().await;
                let relinked = Arc::clone(&relinked);
                _watcher = self.offload(|this| Ok(this.watch(relinked))).await.unwrap_or(None);
                (self.on_edit)();
            }
        }
    }

    fn directories(&self) -> [PathBuf; 3] {
        let config = self.home.config();
        [config.with_file_name(""), files::resolve(config).with_file_name(""), self.home.sockets()]
    }

    /// The system may refuse a watcher. An edit then applies at the next command or event.
    fn watch(&self, relinked: Arc<Notify>) -> Option<RecommendedWatcher> {
        let Self { home, socket, shutdown, on_edit } = self.clone();
        let config = [home.config().to_owned(), files::resolve(home.config())];
        let socket = files::resolve(&socket);

        let on_event = move |event: notify::Result<Event>| {
            let Some(event) = event.or_log("watch the config") else { return };
            if event.paths.iter().any(|path| config.contains(path)) {
                if files::resolve(home.config()) != config[1] {
                    relinked.notify_one();
                }
                on_edit();
            } else if event.kind.is_remove() && !socket.exists() {
                // Without its socket this daemon is unreachable, and its lock keeps another from starting.
                shutdown.request(StopScope::Daemon);
            }
        };
        let options = Config::default().with_event_kinds(event_kinds());
        let mut watcher = RecommendedWatcher::new(on_event, options).or_log("watch the config")?;
        for directory in self.directories() {
            watcher.watch(&directory, RecursiveMode::NonRecursive).or_log("watch the config");
        }
        Some(watcher)
    }
}

/// The database may be beside the config, and each write to it would be an event. Linux can report
/// instead that a written file was closed.
fn event_kinds() -> EventKindMask {
    if cfg!(target_os = "linux") {
        EventKindMask::CORE.difference(EventKindMask::MODIFY_DATA) | EventKindMask::ACCESS_CLOSE
    } else {
        EventKindMask::CORE
    }
}
