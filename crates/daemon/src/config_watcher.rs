//! Noticing, without polling, that the config was edited or the home deleted.

use std::path::Path;

use inspan_sys::{Home, files};
use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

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

    let on_event = move |event: notify::Result<Event>| {
        let Some(event) = event.or_log("watch the config") else { return };
        if event.paths.iter().any(|path| config.contains(path)) {
            on_config_edit();
        } else if event.kind.is_remove() && !socket.exists() {
            // Without its socket this daemon is unreachable, and its lock keeps another from starting.
            shutdown.request(StopScope::Daemon);
        }
    };
    let options = Config::default().with_event_kinds(event_kinds());
    let mut watcher = RecommendedWatcher::new(on_event, options)?;
    for directory in &directories {
        files::private_dir(directory).or_log("create a directory to watch");
        watcher.watch(directory, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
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
