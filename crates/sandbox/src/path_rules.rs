//! What a confined command may read and write. Each tier enforces the same path rules in its own way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::Environment;
use inspan_core::sandbox::{SandboxPurpose, SandboxSpec, SandboxWorktree};
use inspan_git::{DotGitSymlink, Git, PrivateRepo};
use inspan_sys::files;

use crate::ipc_protocol::StartRequest;
use crate::{Error, hide_personal_files, known_credentials, redirect_to_worktree};

/// Other programs keep sockets and tickets here.
const RUNTIME_DIRS: [&str; 2] = ["/run", "/var/run"];
/// NixOS keeps its programs there.
const OPEN_IN_RUNTIME_DIRS: [&str; 4] =
    ["/run/booted-system", "/run/current-system", "/run/opengl-driver", "/run/wrappers"];
pub(crate) const TMP: &str = "/tmp";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
    Hidden,
    /// A file that reads as this text. Without mounts it is hidden, and the variable, if there is
    /// one, names a copy.
    Replaced {
        text: String,
        variable: Option<&'static str>,
    },
    /// A symlink, in a hidden directory. Only mounts can make one.
    Link(PathBuf),
}

/// A path has the access of its nearest entry, and is readable if it has none. Parents come first.
#[derive(Debug, Default)]
pub(crate) struct PathRules {
    pub(crate) entries: BTreeMap<PathBuf, Access>,
    /// The `.git` of each worktree and submodule, and the git directory that commands get from it.
    pub(crate) dot_gits: Vec<(DotGitSymlink, PathBuf)>,
}

impl PathRules {
    /// Makes the private repositories as well.
    pub(crate) fn of(start: &StartRequest) -> Result<Self, Error> {
        let StartRequest { spec, environment, dir, .. } = start;
        let mut path_rules = Self::default();
        RUNTIME_DIRS.into_iter().chain([TMP]).for_each(|dir| path_rules.set(dir, Access::Hidden));
        OPEN_IN_RUNTIME_DIRS.into_iter().for_each(|path| path_rules.keep_as_it_is(Path::new(path)));
        for cache in &spec.settings.caches {
            // If it cannot be made, a write there fails and says so.
            let _ = fs::create_dir_all(cache);
            path_rules.set(cache, Access::Write);
        }
        path_rules.show_named_in_tmp(spec, environment);
        path_rules.hide_personal_files(spec, environment);
        path_rules.hide_logins(environment);
        spec.settings.paths.iter().for_each(|path| path_rules.open(path));
        spec.private.iter().for_each(|path| path_rules.set(path, Access::Hidden));
        spec.readable.iter().for_each(|path| path_rules.set(path, Access::Read));
        path_rules.set(&dir.0, Access::Hidden);
        path_rules.set(dir.public(), Access::Read);
        path_rules.set(dir.tmp(), Access::Write);
        for repo in &spec.repos {
            path_rules.add_repo(start, repo)?;
        }
        Ok(path_rules)
    }

    /// A path that does not exist is left out.
    pub(crate) fn set(&mut self, path: impl AsRef<Path>, access: Access) {
        // Most stores do not exist, and this is the quicker way to find that out.
        if path.as_ref().exists()
            && let Ok(path) = path.as_ref().canonicalize()
        {
            self.entries.insert(path, access);
        }
    }

    pub(crate) fn access_to(&self, path: &Path) -> &Access {
        path.ancestors().find_map(|above| self.entries.get(above)).unwrap_or(&Access::Read)
    }

    fn keep_as_it_is(&mut self, path: &Path) {
        match fs::read_link(path) {
            Ok(target) => {
                self.entries.insert(path.to_owned(), Access::Link(target));
            }
            Err(_) => self.set(path, Access::Read),
        }
    }

    /// For an entry of `sandbox_paths`. One that is also a cache stays writable.
    fn open(&mut self, path: &Path) {
        if *self.access_to(&files::resolve(path)) != Access::Write {
            self.set(path, Access::Read);
        }
    }

    /// `/tmp` is hidden, but for the directories in it that the task is known to use.
    fn show_named_in_tmp(&mut self, spec: &SandboxSpec, environment: &Environment) {
        let mut visible = environment.clone();
        known_credentials::remove_secrets(&mut visible, &spec.settings.env);
        visible.retain(|name, _| !name.ends_with("TMPDIR"));
        let named = visible.iter().flat_map(|(_, value)| std::env::split_paths(value));
        let program = inspan_sys::process::installed_program().ok();
        let tmp = files::resolve(Path::new(TMP));
        for path in named.chain(program).chain(spec.named.clone()) {
            let inner = path.strip_prefix(TMP).or_else(|_| path.strip_prefix(&tmp));
            if let Some(top) =
                inner.ok().and_then(|inner| inner.iter().next()).filter(|top| *top != "..")
                && *self.access_to(&tmp.join(top)) == Access::Hidden
            {
                self.keep_as_it_is(&tmp.join(top));
            }
        }
    }

    fn hide_personal_files(&mut self, spec: &SandboxSpec, environment: &Environment) {
        let Some(home) = environment.path("HOME").map(files::resolve) else { return };
        // Some service accounts have the root directory as their home.
        if home.parent().is_none() {
            return;
        }
        let mut hidden = hide_personal_files::hidden(spec, &home);
        hidden.retain(|path| *self.access_to(path) == Access::Read);
        if hidden.is_empty() {
            return;
        }
        hidden.iter().for_each(|path| self.set(path, Access::Hidden));
        for path in hide_personal_files::needed(spec, environment, &home) {
            let is_in_checkout = spec.repos.iter().any(|repo| path.starts_with(&repo.checkout));
            if hidden.iter().any(|dir| path.starts_with(dir)) && !is_in_checkout {
                self.open(&path);
            }
        }
    }

    fn hide_logins(&mut self, environment: &Environment) {
        for store in known_credentials::credential_stores(environment) {
            self.set(store, Access::Hidden);
        }
        known_credentials::open_in_stores(environment).for_each(|dir| self.set(dir, Access::Read));
        for file in known_credentials::settings_files(environment) {
            let Ok(bytes) = fs::read(&file.path) else { continue };
            let original = String::from_utf8_lossy(&bytes);
            let text = known_credentials::redacted(&file.path, &original);
            if text != original {
                self.set(&file.path, Access::Replaced { text, variable: file.variable });
            }
        }
    }

    fn add_repo(&mut self, start: &StartRequest, repo: &SandboxWorktree) -> Result<(), Error> {
        let StartRequest { spec, environment, dir, .. } = start;
        self.set(&repo.worktree, if spec.is_read_only { Access::Read } else { Access::Write });
        let git = Git::new(environment.clone());
        let all = PrivateRepo::all(&git, spec, repo)?;
        let links = all.iter().map(|private| (private, private.dot_git(spec, &repo.worktree)));
        if spec.purpose == SandboxPurpose::Filter {
            // A filter keeps its keys there, as git-crypt does.
            self.set(&repo.git_dir, Access::Read);
            repo.entry.iter().for_each(|entry| self.set(entry, Access::Read));
            links.for_each(|(_, link)| self.add_dot_git(link.real.clone(), link));
        } else {
            self.set(&repo.git_dir, Access::Hidden);
            for (private, link) in links {
                let needed = private.open(&git, spec.purpose)?;
                needed.iter().for_each(|path| self.set(path, Access::Read));
                private.link_crypt_program(&dir.git_crypt())?;
                self.set(&private.dir, Access::Write);
                self.add_dot_git(private.dir.clone(), link);
            }
        }
        for checkout in redirect_to_worktree::coverable(spec, repo, environment) {
            self.cover_checkout(&checkout, &repo.worktree, environment);
        }
        Ok(())
    }

    fn add_dot_git(&mut self, git_dir: PathBuf, link: DotGitSymlink) {
        if link.path.is_file() {
            let text = String::from_utf8_lossy(&DotGitSymlink::text(&git_dir)).into_owned();
            self.entries.insert(link.path.clone(), Access::Replaced { text, variable: None });
        }
        self.dot_gits.push((link, git_dir));
    }

    /// The directories that commands could rename to put another repository in a submodule's place.
    pub(crate) fn dirs_above_dot_gits(&self) -> BTreeSet<&Path> {
        let dirs = self.dot_gits.iter().flat_map(|(link, _)| link.path.ancestors().skip(1));
        let is_writable = |dir: &Path| *self.access_to(dir) == Access::Write;
        dirs.filter(|dir| !self.entries.contains_key(*dir) && is_writable(dir)).collect()
    }

    /// Shows the worktree's files in place of the checkout's, so that whatever names the checkout,
    /// such as an editable install, finds the task's code. The user's uncommitted files are hidden.
    fn cover_checkout(&mut self, checkout: &Path, worktree: &Path, environment: &Environment) {
        if self.entries.get(checkout) == Some(&Access::Write) {
            return;
        }
        self.entries.insert(checkout.to_owned(), Access::Hidden);
        for path in redirect_to_worktree::borrowed(checkout, worktree, environment) {
            self.keep_as_it_is(&path);
        }
        for own in files::children(worktree) {
            let path = checkout.join(own.file_name().unwrap_or_default());
            let next = self.entries.range(path.clone()..).next();
            if !next.is_some_and(|(entry, _)| entry.starts_with(&path)) {
                self.entries.insert(path, Access::Link(own));
            }
        }
    }
}
