//! Making commands use the task's tree, where the user's shell is set up for their own checkout.

use std::collections::BTreeSet;
use std::env::{join_paths, split_paths};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use inspan_core::sandbox::{SandboxPurpose, SandboxSpec, SandboxWorktree, Tier};
use inspan_core::{CODE_PATHS, Environment};
use inspan_sys::files;

use crate::Error;

/// These name installed programs. Where the worktree has none of its own, the user's will do.
const TOOL_PATHS: [&str; 3] = ["CONDA_PREFIX", "PATH", "VIRTUAL_ENV"];
const CARGO_DIRS: [&str; 3] =
    ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
const PYTHON_MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.cfg", "setup.py"];

/// The user's own checkouts of a repository, the deepest first.
fn checkouts(repo: &SandboxWorktree) -> Vec<PathBuf> {
    let is_users = |entry: &PathBuf| {
        !entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"inspan-"))
    };
    let linked =
        files::children(&repo.git_dir.join("worktrees")).filter(is_users).filter_map(|entry| {
            let link = fs::read_to_string(entry.join("gitdir")).ok()?;
            entry.join(link.trim_end()).parent()?.canonicalize().ok()
        });
    let main = Some(repo.checkout.clone()).filter(|path| *path != repo.git_dir && path.is_dir());
    let all: BTreeSet<PathBuf> = linked.chain(main).filter(|path| *path != repo.worktree).collect();
    all.into_iter().rev().collect()
}

/// Those that can be hidden whole. One that holds the home directory, as for dotfiles, cannot.
pub(crate) fn coverable(
    spec: &SandboxSpec,
    repo: &SandboxWorktree,
    environment: &Environment,
) -> Vec<PathBuf> {
    let mut checkouts = checkouts(repo);
    checkouts.retain(|checkout| {
        !environment.path("HOME").is_some_and(|home| home.starts_with(checkout))
            && !spec.workspace.starts_with(checkout)
    });
    checkouts
}

/// The directories of a checkout that hold the user's installed tools and dependencies, and that
/// the worktree lacks or links to.
pub(crate) fn borrowed(
    checkout: &Path,
    worktree: &Path,
    environment: &Environment,
) -> Vec<PathBuf> {
    let variables =
        TOOL_PATHS.iter().filter_map(|name| environment.get(name)).flat_map(split_paths);
    let program = inspan_sys::process::installed_program().ok();
    let linked = files::children(worktree).filter_map(|path| {
        // Only under its own name, or an agent could link to any file of the user's.
        fs::read_link(&path)
            .ok()
            .filter(|target| target.file_name() == path.file_name() && is_dependencies(target))
    });
    let environments = files::children(checkout).filter(|dir| dir.join("pyvenv.cfg").is_file());
    let named = variables.chain(program).chain(linked).chain(environments);
    let tops =
        named.filter_map(|path| Some(path.strip_prefix(checkout).ok()?.iter().next()?.to_owned()));
    let is_lacking = |top: &PathBuf| {
        top != Path::new("..") && (!worktree.join(top).exists() || worktree.join(top).is_symlink())
    };
    tops.map(PathBuf::from).filter(is_lacking).map(|top| checkout.join(top)).collect()
}

fn is_dependencies(dir: &Path) -> bool {
    ["node_modules", "vendor"].iter().any(|name| dir.ends_with(name))
        || dir.join("pyvenv.cfg").is_file()
}

/// The changes to a command's environment that lead it from the checkout to the worktree.
#[derive(Default)]
pub(crate) struct CheckoutRedirect {
    /// Each checkout, with the worktree that stands for it.
    trees: Vec<(PathBuf, PathBuf)>,
    worktrees: Vec<PathBuf>,
    /// The worktree's side of what is installed in editable mode from a checkout.
    python_path: Vec<PathBuf>,
    /// Set if the user builds all cargo projects in one directory, where a binary of another tree
    /// can pass for fresh. It is used where a command's worktree has no `Cargo.toml`.
    pub(crate) cargo_dir: Option<PathBuf>,
}

impl CheckoutRedirect {
    pub(crate) fn new(spec: &SandboxSpec, environment: &Environment) -> Result<Self, Error> {
        let mut redirect = Self::default();
        for repo in spec.repos.iter().filter(|_| spec.purpose != SandboxPurpose::Export) {
            redirect.trees.extend(
                checkouts(repo).into_iter().map(|checkout| (checkout, repo.worktree.clone())),
            );
            redirect.worktrees.push(repo.worktree.clone());
        }
        redirect.cargo_dir = shares_cargo_dir(environment).then(|| spec.state.join("cargo-target"));
        let is_python =
            |worktree: &&PathBuf| PYTHON_MANIFESTS.iter().any(|name| worktree.join(name).exists());
        let projects: Vec<PathBuf> = redirect.worktrees.iter().filter(is_python).cloned().collect();
        // With mounts, the checkout's path itself leads to the worktree's files.
        if spec.tier != Tier::Full && !projects.is_empty() {
            redirect.add_editable_installs(spec, environment)?;
            // A script may run a Python that could not be asked, so the usual place comes first.
            for worktree in projects.iter().filter(|worktree| own_environment(worktree).is_none()) {
                if !redirect.python_path.iter().any(|dir| dir.starts_with(worktree)) {
                    let source = Some(worktree.join("src")).filter(|dir| dir.is_dir());
                    redirect.python_path.push(source.unwrap_or_else(|| worktree.clone()));
                }
            }
        }
        Ok(redirect)
    }

    pub(crate) fn apply(&self, environment: &mut Environment, cwd: &Path) {
        for name in CODE_PATHS {
            let Some(value) = environment.get(name) else { continue };
            let moved = split_paths(value).map(|path| {
                self.in_worktree(&path)
                    .filter(|own| !TOOL_PATHS.contains(name) || own.exists())
                    .unwrap_or(path)
            });
            if let Ok(moved) = join_paths(moved) {
                environment.set(name, moved);
            }
        }
        prepend(environment, "PYTHONPATH", self.python_path.clone());
        let current = self.worktrees.iter().find(|worktree| cwd.starts_with(worktree));
        if let Some(own) = current
            .into_iter()
            .chain(&self.worktrees)
            .find_map(|worktree| own_environment(worktree))
        {
            prepend(environment, "PATH", vec![own.join("bin")]);
            environment.set("VIRTUAL_ENV", own);
            environment.remove("PYTHONHOME");
        }
        // It would make uv install the task's code into an environment of the user's.
        environment.retain(|name, value| {
            name != "UV_PROJECT_ENVIRONMENT" || Path::new(value).is_relative()
        });
        if let Some(fallback) = &self.cargo_dir {
            let root = current.filter(|worktree| worktree.join("Cargo.toml").is_file());
            let dir =
                root.map_or_else(|| fallback.clone(), |root| ignored_dir(root.join("target")));
            CARGO_DIRS.into_iter().for_each(|name| environment.set(name, &dir));
        }
    }

    fn in_worktree(&self, path: &Path) -> Option<PathBuf> {
        if !path.is_absolute() || self.worktrees.iter().any(|worktree| path.starts_with(worktree)) {
            return None;
        }
        let within = |path: &Path| {
            self.trees.iter().find_map(|(checkout, worktree)| {
                Some(worktree.join(path.strip_prefix(checkout).ok()?).components().collect())
            })
        };
        within(path).or_else(|| within(&path.canonicalize().ok()?))
    }

    /// `PYTHONPATH` comes before any editable install. Without a sandbox, a module that the work has
    /// deleted would still be found in the checkout, and nothing can prevent that.
    fn add_editable_installs(
        &mut self,
        spec: &SandboxSpec,
        environment: &Environment,
    ) -> Result<(), Error> {
        for (python, dir) in editable_dirs(spec, environment) {
            let Some(own) = self.in_worktree(&dir) else { continue };
            let is_module = |path: &PathBuf| {
                path.extension().is_some_and(|ending| ending == "py")
                    || path.join("__init__.py").is_file()
            };
            let is_missing =
                |path: &PathBuf| self.in_worktree(path).is_some_and(|own| !own.exists());
            if spec.tier == Tier::Off
                && spec.purpose == SandboxPurpose::Script
                && let Some(module) = files::children(&dir).filter(is_module).find(is_missing)
            {
                return Err(Error::WrongTree(format!(
                    "{} would import {} from your checkout, as the task's tree has no such module. \
                     Have `setup` install the project into .venv in the worktree, or leave `setup` unset",
                    python.display(),
                    module.display()
                )));
            }
            self.python_path.push(own);
        }
        Ok(())
    }
}

fn own_environment(worktree: &Path) -> Option<PathBuf> {
    Some(worktree.join(".venv")).filter(|dir| dir.join("pyvenv.cfg").is_file() && !dir.is_symlink())
}

fn prepend(environment: &mut Environment, name: &str, mut paths: Vec<PathBuf>) {
    if paths.is_empty() {
        return;
    }
    let old: Vec<PathBuf> = environment.path(name).into_iter().flat_map(split_paths).collect();
    paths.extend(old.into_iter().filter(|path| !paths.contains(path)).collect::<Vec<_>>());
    if let Ok(joined) = join_paths(paths) {
        environment.set(name, joined);
    }
}

/// A repository whose users build elsewhere may not ignore it.
fn ignored_dir(dir: PathBuf) -> PathBuf {
    if fs::create_dir(&dir).is_ok() {
        let _ = fs::write(dir.join(".gitignore"), "*\n");
    }
    dir
}

fn shares_cargo_dir(environment: &Environment) -> bool {
    let is_set = CARGO_DIRS
        .iter()
        .filter_map(|name| environment.path(name))
        .any(|dir| dir.is_absolute() || dir.starts_with(".."));
    is_set
        || cargo_config(environment).is_some_and(|config| {
            let keys = config.lines().filter_map(|line| Some(line.split_once('=')?.0.trim()));
            keys.map(|key| key.trim_start_matches("build."))
                .any(|key| ["target-dir", "build-dir"].contains(&key))
        })
}

/// The user's own, less any token.
pub(crate) fn cargo_config(environment: &Environment) -> Option<String> {
    let usual = || Some(environment.path("HOME")?.join(".cargo"));
    let home = environment.path("CARGO_HOME").map(Path::to_owned).or_else(usual)?;
    let mut files = ["config", "config.toml"].into_iter().map(|name| home.join(name));
    files.find_map(|path| {
        Some(crate::known_credentials::redacted(&path, &fs::read_to_string(&path).ok()?))
    })
}

/// For each Python that a command is likely to run, the directories of source that it imports from.
fn editable_dirs(spec: &SandboxSpec, environment: &Environment) -> BTreeSet<(PathBuf, PathBuf)> {
    let path = environment.get("PATH");
    let on_path =
        ["python3", "python"].into_iter().find_map(|name| files::find_program(name, path));
    let active =
        TOOL_PATHS.iter().filter_map(|name| Some(environment.path(name)?.join("bin/python")));
    let named = spec.named.iter().map(|program| {
        files::under_home(program, environment.path("HOME")).with_file_name("python")
    });
    let pythons: BTreeSet<PathBuf> = on_path.into_iter().chain(active).chain(named).collect();
    let is_users = |python: &&PathBuf| python.is_absolute() && !python.starts_with(&spec.workspace);
    let mut found = BTreeSet::new();
    for python in pythons.iter().filter(is_users).filter(|python| python.is_file()) {
        let mut ask = Command::new(python);
        ask.args(["-c", "import sys; print(*sys.path, sep='\\n')"]).current_dir("/");
        ask.env_clear().envs(environment.iter()).env_remove("PYTHONPATH").stdin(Stdio::null());
        let listing = ask.output().map(|output| output.stdout).unwrap_or_default();
        for dir in String::from_utf8_lossy(&listing).lines().map(PathBuf::from) {
            let is_installed = dir.ends_with("site-packages") || dir.ends_with("dist-packages");
            let dirs = if is_installed { mapped_dirs(&dir) } else { vec![dir] };
            found.extend(dirs.into_iter().map(|dir| (python.clone(), dir)));
        }
    }
    found
}

/// setuptools and hatch may install a module that maps each package's name to its path.
fn mapped_dirs(site_packages: &Path) -> Vec<PathBuf> {
    let is_mapping = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_start_matches('_').starts_with("editable") && name.ends_with(".py")
    };
    let texts = files::children(site_packages)
        .filter(is_mapping)
        .filter_map(|path| fs::read_to_string(path).ok());
    let dirs_in = |text: String| -> Vec<PathBuf> {
        let paths = text.split(['\'', '"']).filter(|word| word.starts_with('/'));
        paths
            .filter_map(|path| {
                Some(Path::new(path.trim_end_matches("/__init__.py")).parent()?.to_owned())
            })
            .collect()
    };
    texts.flat_map(dirs_in).collect()
}
