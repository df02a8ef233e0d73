//! Noticing, without polling, that the config was edited or the home deleted.

use std::path::Path;

use inspan_sys::{Home, files};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};

use crate::log_errors::LogErrorExt;
use crate::shutdown::{ShutdownSignal, StopScope};

/// The system may refuse a watcher. An edit then applies at the next command or event.
pub(crate) fn start(
    home: &Home,
    socket: &Path,
    shutdown: ShutdownSignal,
    on_config_edit: impl Fn() + Send + 'static,
) -> notify::Result<RecommendedWatcher> {
    let config = [home.config().to_owned(), files::resolve(home.config())];
    let mut directories = config.clone().map(|file| file.with_file_name("")).to_vec();
    directories.push(home.sockets());
    let socket = files::resolve(socket);

    let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
        let Some(event) = event.or_log("watch the config") else { return };
        if event.kind.is_access() {
            return;
        }
        if event.paths.iter().any(|path| config.contains(path)) {
            on_config_edit();
        } else if event.kind.is_remove() && !socket.exists() {
            // Without its socket this daemon is unreachable, and its lock keeps another from starting.
            shutdown.request(StopScope::Daemon);
        }
    })?;
    for directory in &directories {
        files::private_dir(directory).or_log("create a directory to watch");
        watcher.watch(directory, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}
