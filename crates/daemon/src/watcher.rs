//! Noticing, without polling, that the config was edited or the home deleted.

use std::path::PathBuf;
use std::sync::Arc;

use inspan_sys::files;
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};

use crate::state::{Daemon, Stop};

/// Without a watcher, which the system may refuse, an edit applies at the next command or event.
pub(crate) fn start(daemon: &Arc<Daemon>, socket: PathBuf) -> Option<RecommendedWatcher> {
    let config = [daemon.home.config().to_owned(), files::resolve(daemon.home.config())];
    let mut directories = config.clone().map(|file| file.with_file_name("")).to_vec();
    directories.push(daemon.home.sockets());
    let socket = files::resolve(&socket);

    let daemon = Arc::clone(daemon);
    let watch = || {
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let Some(event) = event.ok().filter(|event| !event.kind.is_access()) else { return };
            if event.paths.iter().any(|path| config.contains(path)) {
                daemon.engine.wake();
                daemon.spares.due.notify_one();
            } else if event.kind.is_remove() && !socket.exists() {
                // Nobody could reach this daemon again, nor start another.
                daemon.stop(Stop::Daemon);
            }
        })?;
        for directory in &directories {
            let _ = files::private_dir(directory);
            watcher.watch(directory, RecursiveMode::NonRecursive)?;
        }
        notify::Result::Ok(watcher)
    };
    watch().inspect_err(|error| tracing::warn!("cannot watch the config: {error}")).ok()
}
