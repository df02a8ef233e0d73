//! The user's config: the file as it is now, or its last valid version if it has an error.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use inspan_config::{Config, ConfigError};
use inspan_core::{Environment, UserError};
use inspan_sys::{Home, files};
use tokio::sync::watch;

use crate::blocking_calls::lock;
use crate::log_errors::LogErrorExt;

/// An editor truncates a file before it writes it, and an empty config is valid. So a changed file
/// is read again after this long.
const REREAD_DELAY: Duration = Duration::from_millis(15);

#[derive(Clone)]
pub(crate) struct LiveConfig(Arc<ConfigState>);

struct ConfigState {
    path: PathBuf,
    last_good: PathBuf,
    user_home: Option<PathBuf>,
    /// What the file last held. Locked for the whole of a reload.
    text: Mutex<Option<Result<String, ConfigError>>>,
    /// Never locked across I/O, so that the async thread can read it.
    loaded: Mutex<LoadedConfig>,
    edits: watch::Sender<()>,
}

#[derive(Clone)]
pub(crate) struct LoadedConfig {
    pub(crate) config: Arc<Config>,
    /// If the file has one, `config` is its last valid version.
    pub(crate) error: Option<ConfigError>,
}

impl LiveConfig {
    pub(crate) fn load(home: &Home, environment: &Environment) -> Self {
        let path = home.config().to_owned();
        let last_good = home.last_good_config();
        let user_home = environment.path("HOME").map(PathBuf::from);
        let saved = Config::read(&last_good)
            .and_then(|text| Config::parse(&path, &text, user_home.as_deref()));
        let loaded =
            Mutex::new(LoadedConfig { config: Arc::new(saved.unwrap_or_default()), error: None });
        Self(Arc::new(ConfigState {
            path,
            last_good,
            user_home,
            text: Mutex::default(),
            loaded,
            edits: watch::Sender::default(),
        }))
    }

    /// Reads the file each time, so that an edit applies to the very next command.
    pub(crate) fn reload(&self) -> LoadedConfig {
        let mut last_text = lock(&self.0.text);
        let mut text = Config::read(&self.0.path);
        if last_text.as_ref() != Some(&text) {
            if last_text.is_some() {
                std::thread::sleep(REREAD_DELAY);
                text = Config::read(&self.0.path);
            }
            *last_text = Some(text.clone());
            match text.and_then(|text| self.parse_and_save(&text)) {
                Ok(config) => {
                    *lock(&self.0.loaded) = LoadedConfig { config, error: None };
                    self.0.edits.send_replace(());
                }
                Err(error) => {
                    tracing::warn!("{error}; the last good config stays in force");
                    lock(&self.0.loaded).error = Some(error);
                }
            }
        }
        lock(&self.0.loaded).clone()
    }

    fn parse_and_save(&self, text: &str) -> Result<Arc<Config>, ConfigError> {
        let ConfigState { path, last_good, user_home, .. } = &*self.0;
        let config = Config::parse(path, text, user_home.as_deref())?;
        if Config::read(last_good).as_deref() != Ok(text) {
            files::replace(last_good, text.as_bytes()).or_log("save the last good config");
        }
        Ok(Arc::new(config))
    }

    /// Changes each time that a reload finds a valid edit.
    pub(crate) fn edits(&self) -> watch::Receiver<()> {
        self.0.edits.subscribe()
    }

    pub(crate) fn in_force(&self) -> Arc<Config> {
        self.reload().config
    }

    /// For new work, which must not silently get settings that the user has just tried to change.
    pub(crate) fn require_valid(&self) -> Result<Arc<Config>, UserError> {
        let LoadedConfig { config, error } = self.reload();
        error.map_or(Ok(config), |error| Err(error.into()))
    }

    /// The result of the last reload, for async code. The engine reloads before every change.
    pub(crate) fn cached(&self) -> Arc<Config> {
        Arc::clone(&lock(&self.0.loaded).config)
    }
}
