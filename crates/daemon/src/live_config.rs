//! The user's config as it is now, or as it last was without a fault.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use inspan_config::{Config, ConfigError};
use inspan_core::{Environment, Refusal};
use inspan_sys::{Home, files};

use crate::state::lock;

/// An editor empties a file before it fills it, and an empty config has no fault.
const SETTLING: Duration = Duration::from_millis(15);

pub(crate) struct LiveConfig {
    path: PathBuf,
    last_good: PathBuf,
    user_home: Option<PathBuf>,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    seen: Option<Result<String, ConfigError>>,
    config: Arc<Config>,
    fault: Option<ConfigError>,
}

impl LiveConfig {
    pub(crate) fn load(home: &Home, environment: &Environment) -> Self {
        let (path, last_good) = (home.config().to_owned(), home.last_good_config());
        let user_home = environment.path("HOME").map(PathBuf::from);
        let kept =
            Config::read(&last_good).and_then(|it| Config::parse(&path, &it, user_home.as_deref()));
        let loaded = Loaded { config: Arc::new(kept.unwrap_or_default()), ..Loaded::default() };
        Self { path, last_good, user_home, loaded: Mutex::new(loaded) }
    }

    /// The config in force, and the fault of the file if it has one. The file is read each time, so
    /// that an edit applies to the very next command.
    pub(crate) fn read(&self) -> (Arc<Config>, Option<ConfigError>) {
        let mut loaded = lock(&self.loaded);
        let mut text = Config::read(&self.path);
        if loaded.seen.as_ref() != Some(&text) {
            if loaded.seen.is_some() {
                std::thread::sleep(SETTLING);
                text = Config::read(&self.path);
            }
            loaded.seen = Some(text.clone());
            match text.and_then(|text| self.accept(&text)) {
                Ok(config) => (loaded.config, loaded.fault) = (Arc::new(config), None),
                Err(fault) => {
                    tracing::warn!("{fault}; the last good config stays in force");
                    loaded.fault = Some(fault);
                }
            }
        }
        (Arc::clone(&loaded.config), loaded.fault.clone())
    }

    fn accept(&self, text: &str) -> Result<Config, ConfigError> {
        let config = Config::parse(&self.path, text, self.user_home.as_deref())?;
        if Config::read(&self.last_good).as_deref() != Ok(text)
            && let Err(error) = files::replace(&self.last_good, text.as_bytes())
        {
            tracing::warn!("{error}");
        }
        Ok(config)
    }

    pub(crate) fn in_force(&self) -> Arc<Config> {
        self.read().0
    }

    /// For new work, which must not quietly get settings that its author has just changed.
    pub(crate) fn faultless(&self) -> Result<Arc<Config>, Refusal> {
        let (config, fault) = self.read();
        fault.map_or(Ok(config), |fault| Err(fault.into()))
    }
}
