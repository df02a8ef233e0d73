//! Hiding the user's other projects and documents, which may hold secrets that no list can name.
//!
//! In the home directory, that is all that does not start with a dot. Toolchains and settings that
//! are kept among those stay readable.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::Environment;
use inspan_core::sandbox::SandboxSpec;
use inspan_sys::files;

use crate::known_credentials;

/// Where toolchains install themselves in the home directory.
const TOOL_DIRS: &str = "Android Applications Library R anaconda3 bin flutter go mambaforge micromamba \
    miniconda miniconda3 miniforge3 node_modules opt perl5 sdk snap";
/// These say where the user happens to be, and not what a command needs.
const NOT_TOOLS: [&str; 5] = ["HOME", "INIT_CWD", "INSPAN_REPO", "OLDPWD", "PWD"];

/// The paths to hide.
pub(crate) fn hidden(spec: &SandboxSpec, home: &Path) -> Vec<PathBuf> {
    let is_personal = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_tool = TOOL_DIRS.split_whitespace().any(|tool| name == tool);
        !name.starts_with('.') && !name.contains("dotfiles") && !is_tool && !is_environment(path)
    };
    let in_home = files::children(home).filter(is_personal).filter(|path| !path.is_symlink());
    // Projects that are kept elsewhere are usually side by side.
    let parents = spec.repos.iter().filter_map(|repo| repo.checkout.parent());
    let beside = parents.filter(|parent| !parent.starts_with(home)).flat_map(files::children);
    let is_other_project = |path: &PathBuf| {
        path.join(".git").exists()
            && !home.starts_with(path)
            && spec.repos.iter().all(|repo| repo.checkout != *path)
    };
    in_home.chain(beside.filter(is_other_project)).collect()
}

/// What commands need, wherever it is: the installs that `PATH`, other variables and the task's
/// commands name, and the files that the user's settings link to or name.
pub(crate) fn needed(spec: &SandboxSpec, environment: &Environment, home: &Path) -> Vec<PathBuf> {
    let mut visible = environment.clone();
    known_credentials::remove_secrets(&mut visible, &spec.settings.env);
    visible.retain(|name, _| !NOT_TOOLS.contains(&name));
    let mut named: Vec<PathBuf> =
        visible.iter().flat_map(|(_, value)| std::env::split_paths(value)).collect();
    named.extend(spec.named.iter().map(|path| files::under_home(path, Some(home))));
    named.extend(inspan_sys::process::installed_program());

    let on_path = environment.get("PATH").into_iter().flat_map(std::env::split_paths);
    let own_dirs = on_path.filter(|dir| dir.starts_with(home)).chain([home.join(".config")]);
    let dotfiles = files::children(home).filter(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    let linked = own_dirs.flat_map(|dir| files::children(&dir)).chain(dotfiles);
    named.extend(linked.filter(|path| path.is_symlink()));

    for settings in known_credentials::settings_files(environment) {
        let text = fs::read_to_string(&settings.path).unwrap_or_default();
        let values = text.lines().filter_map(|line| Some(line.split_once('=')?.1.trim()));
        let paths = values.map(|value| files::under_home(Path::new(value), Some(home)));
        named.extend(paths.filter(|path| path.is_absolute() && path.is_file()));
        named.push(settings.path);
    }
    let found = named.iter().filter(|path| path.is_absolute()).flat_map(|path| path.canonicalize());
    found.map(|path| install_of(&path).to_owned()).collect()
}

/// A program needs the directory above its `bin`.
fn install_of(path: &Path) -> &Path {
    let bin = path.ancestors().take(2).find(|dir| dir.ends_with("bin"));
    bin.and_then(Path::parent).unwrap_or(path)
}

fn is_environment(dir: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta"].iter().any(|marker| dir.join(marker).exists())
}
