//! Package caches that a command can fill without touching the user's own.
//!
//! Each repository has caches of inspan's own. Where overlays can be mounted, the user's caches show
//! through them, only setup on the untouched base adds to them, and a task's writes stay its own.
//! Elsewhere, agents and checks get copies (`cache_copies`).

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use inspan_core::sandbox::{SandboxPurpose, Tier};
use inspan_sys::{IoContext, IoError, Lock, files};

use crate::Error;
use crate::cache_copies::for_agents::{self, StaleCacheCopy};
use crate::cache_copies::for_checks;
use crate::ipc_protocol::StartRequest;
use crate::path_rules::{Access, PathRules};

/// The variable that moves a cache, and where in the home directory it is otherwise.
const CACHES: [(&str, &str); 9] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("CARGO_HOME", ".cargo"),
    ("npm_config_cache", ".npm"),
    ("pnpm_config_store_dir", ".local/share/pnpm/store"),
    ("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    ("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    ("GOPATH", "go"),
    ("BUNDLE_USER_CACHE", ".bundle/cache"),
    ("GRADLE_USER_HOME", ".gradle"),
];
/// These lie in one of the above unless their variable is set, or the system is macOS.
const INNER_CACHES: &str = "CCACHE_DIR COREPACK_HOME GOCACHE GOMODCACHE NPM_CONFIG_CACHE PIP_CACHE_DIR \
    POETRY_CACHE_DIR SCCACHE_DIR UV_CACHE_DIR YARN_CACHE_FOLDER";
/// Maven has no variable, so its cache is writable only through an overlay.
const FIXED_CACHE: &str = ".m2/repository";
/// Among inspan's own caches, each is named after its variable.
const CARGO_DIR: &str = "cargo_home";

/// A directory's layers, from the top. Writes go to the first.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has overlays"))]
pub(crate) struct Overlay<'a> {
    pub(crate) at: &'a Path,
    pub(crate) upper: &'a Path,
    pub(crate) lower: &'a [&'a Path],
}

#[derive(Default)]
pub(crate) struct PreparedCaches {
    /// The variables that lead tools to them.
    pub(crate) variables: Vec<(&'static str, PathBuf)>,
    /// Two overlays may not write to one directory.
    _filling: Option<Lock>,
    _cargo_link: Option<Lock>,
    pub(crate) stale_copy: Option<StaleCacheCopy>,
}

impl PreparedCaches {
    /// The right to add to the shared caches through an overlay, for setup on the base.
    #[cfg(target_os = "linux")]
    pub(crate) fn lock(spec: &inspan_core::sandbox::SandboxSpec) -> Result<Option<Lock>, Error> {
        if spec.purpose != SandboxPurpose::BaseSetup {
            return Ok(None);
        }
        files::private_dir(&spec.shared)?;
        Ok(Lock::try_take(&spec.shared.join("lock"))?)
    }

    /// `mount` says whether the overlay could be mounted.
    pub(crate) fn prepare(
        start: &StartRequest,
        path_rules: &mut PathRules,
        filling: Option<Lock>,
        mut mount: impl FnMut(Overlay) -> bool,
    ) -> Result<Self, Error> {
        let StartRequest { spec, environment, .. } = start;
        if matches!(spec.purpose, SandboxPurpose::Filter | SandboxPurpose::Export) {
            return Ok(Self::default());
        }
        let layers = |name: &str| {
            let layers = [spec.state.join("caches").join(name), spec.shared.join(name)];
            layers.iter().try_for_each(|dir| files::private_dir(dir)).map(|()| layers)
        };
        let [own_changes, mut own] = layers("own")?;
        if spec.tier == Tier::Partial {
            files::private_dir(&own.join(CARGO_DIR))?;
        }
        let is_overlaid =
            filling.is_none() && mount(Overlay { at: &own, upper: &own_changes, lower: &[&own] });
        let is_check = spec.repos.iter().any(|repo| repo.entry.is_some());
        let is_base_setup = spec.purpose == SandboxPurpose::BaseSetup;
        let mut stale_copy = None;
        if !is_overlaid && !is_base_setup {
            path_rules.set(&own, Access::Read);
            own = if is_check {
                for_checks::restore(&own, &spec.state)?
            } else {
                stale_copy = StaleCacheCopy::find(&own, &spec.shared)?;
                for_agents::dir(&spec.shared)
            };
        }
        path_rules.set(&own, Access::Write);

        let mut overlay =
            |name: &str, users: &Path, path_rules: &mut PathRules| -> Result<bool, Error> {
                if !users.is_dir() || *path_rules.access_to(users) != Access::Read {
                    return Ok(false);
                }
                let [changes, shared] = layers(name)?;
                let is_mounted = match filling {
                    Some(_) => mount(Overlay { at: users, upper: &shared, lower: &[users] }),
                    None => mount(Overlay { at: users, upper: &changes, lower: &[&shared, users] }),
                };
                if is_mounted {
                    path_rules.set(users, Access::Write);
                }
                Ok(is_mounted)
            };
        let home = environment.path("HOME");
        if let Some(home) = home {
            overlay("maven", &files::resolve(&home.join(FIXED_CACHE)), path_rules)?;
        }
        let inner = INNER_CACHES
            .split_whitespace()
            .filter(|name| cfg!(target_os = "macos") || environment.path(name).is_some());
        let usual = CACHES.map(|(name, dir)| (name, home.map(|home| home.join(dir))));
        let mut variables = Vec::new();
        for (name, usual) in usual.into_iter().chain(inner.map(|name| (name, None))) {
            let users = environment
                .path(name)
                .map(Path::to_owned)
                .or(usual)
                .filter(|dir| dir.is_absolute());
            let is_usable = match users.as_deref().map(files::resolve) {
                Some(users) => {
                    *path_rules.access_to(&users) == Access::Write
                        || overlay(name, &users, path_rules)?
                }
                None => false,
            };
            variables.extend((!is_usable).then(|| (name, own.join(name.to_ascii_lowercase()))));
        }
        let mut cargo_link = None;
        if spec.tier == Tier::Partial
            && (is_base_setup || is_check)
            && let Some((_, dir)) = variables.iter_mut().find(|(name, _)| *name == "CARGO_HOME")
        {
            cargo_link = link_cargo_home(dir, &spec.shared)?;
        }
        variables.extend(pnpm_store(start, &variables));
        variables.retain(|(name, _)| *name != "pnpm_config_store_dir" || uses_pnpm(start));
        Ok(Self { variables, _filling: filling, _cargo_link: cargo_link, stale_copy })
    }

    /// cargo keeps its settings beside its cache. Call it from inside: commands can write there.
    pub(crate) fn copy_cargo_config(&self, config: Option<&str>) {
        let home = self.variables.iter().find(|(name, _)| *name == "CARGO_HOME");
        let Some((_, home)) = home else { return };
        let file = home.join("config.toml");
        // Without it cargo goes by its defaults, and says so itself if those do not work.
        let _ = match config {
            Some(config) if std::fs::read_to_string(&file).is_ok_and(|now| now == config) => Ok(()),
            Some(config) => {
                files::private_dir(home).and_then(|()| files::replace(&file, config.as_bytes()))
            }
            None => files::remove(&file),
        };
    }
}

/// cargo builds a dependency again if the path of its source has changed. So setup and checks reach their
/// own `dir` through one symlink, unless another has that now. Returns the lock on it.
fn link_cargo_home(dir: &mut PathBuf, shared: &Path) -> Result<Option<Lock>, IoError> {
    let link = shared.join(CARGO_DIR);
    let lock = Lock::try_take(&link.with_extension("lock"))?;
    if lock.is_some() {
        files::remove(&link)?;
        symlink(&dir, &link).at("write", &link)?;
        *dir = link;
    }
    Ok(lock)
}

fn uses_pnpm(start: &StartRequest) -> bool {
    let has = |name| start.spec.repos.iter().any(|repo| repo.worktree.join(name).exists());
    has("pnpm-lock.yaml") || has("pnpm-workspace.yaml")
}

/// Left to itself, pnpm makes a store in the project when it cannot link to its own. Before version
/// 11 it reads npm's variable, which npm warns of.
fn pnpm_store(start: &StartRequest, variables: &[(&str, PathBuf)]) -> Vec<(&'static str, PathBuf)> {
    let (name, usual) = CACHES[3];
    let moved =
        variables.iter().find(|(variable, _)| *variable == name).map(|(_, dir)| dir.clone());
    let store = moved.or_else(|| Some(start.environment.path("HOME")?.join(usual)));
    let store = store.filter(|_| uses_pnpm(start));
    store
        .iter()
        .flat_map(|dir| [(name, dir.clone()), ("npm_config_store_dir", dir.clone())])
        .collect()
}
