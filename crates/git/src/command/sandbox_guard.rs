//! Keeping inspan's own git, which runs outside the sandbox, from running an agent's code.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use inspan_core::Environment;
use inspan_core::sandbox::{SPEC_VARIABLE, SandboxPurpose, SandboxSpec, SandboxWorktree, Tier};
use inspan_sys::process;

use crate::command::Command;
use crate::command::Git;
use crate::command::private_repo_config::EffectiveGitConfig;
use crate::find_worktree_entry::entry_in_sandbox;

/// A shell reads a filter's command, so the path of inspan is not spliced into it.
const PROGRAM_VARIABLE: &str = "INSPAN_RUN_PROGRAM";
/// What git fills in, in the command of a filter and in that of a merge driver.
const FILTER_PLACEHOLDERS: &[&str] = &["%f"];
const DRIVER_PLACEHOLDERS: &[&str] = &["%O", "%A", "%B", "%L", "%P", "%S", "%X", "%Y"];

#[derive(Debug)]
pub(crate) struct SandboxGuard {
    pub(crate) spec: SandboxSpec,
    /// For each worktree, the settings that move its filters and merge drivers inside.
    drivers: Mutex<BTreeMap<PathBuf, Vec<OsString>>>,
}

impl Git {
    /// In the worktrees of `spec`, it runs hooks, filters and merge drivers only in the sandbox.
    pub fn guarded(environment: Environment, spec: SandboxSpec) -> Self {
        let is_on = spec.tier != Tier::Off;
        let guard = is_on.then(|| Arc::new(SandboxGuard { spec, drivers: Mutex::default() }));
        Self { guard, ..Self::new(environment) }
    }

    /// A git with the same environment, for the worktrees of another sandbox.
    pub fn guarding(&self, spec: SandboxSpec) -> Self {
        Self::guarded(Environment::clone(&self.environment), spec)
    }

    pub(crate) fn unguarded(&self) -> Self {
        Self { guard: None, ..self.clone() }
    }

    /// The guard, if `dir` is in one of its worktrees.
    pub(crate) fn guard_of(&self, dir: &Path) -> Option<(&SandboxGuard, &SandboxWorktree)> {
        let guard = self.guard.as_deref()?;
        Some((guard, guard.spec.repos.iter().find(|repo| dir.starts_with(&repo.worktree))?))
    }
}

impl SandboxGuard {
    /// Adds what must come before git's subcommand.
    pub(crate) fn apply(
        &self,
        git: &Git,
        repo: &SandboxWorktree,
        dir: &Path,
        to: &mut std::process::Command,
    ) {
        let real = entry_in_sandbox(repo);
        if dir == repo.worktree {
            // Whatever the worktree's `.git` says.
            to.env("GIT_DIR", &real).env("GIT_WORK_TREE", dir);
        }
        to.args(["-c", "core.hooksPath=/dev/null"]);
        let mut known = self.drivers.lock().unwrap_or_else(PoisonError::into_inner);
        let drivers = known.entry(repo.worktree.clone()).or_insert_with(|| {
            let list = |dir| git.unguarded().at(dir, "--git-dir=. config --list -z").text();
            match list(&real).or_else(|_| list(&repo.git_dir)) {
                Ok(listing) => {
                    EffectiveGitConfig::parse(&listing).iter().filter_map(moved_inside).collect()
                }
                // A setting with no name makes git refuse to run.
                Err(_) => vec!["=".into()],
            }
        });
        if !drivers.is_empty() {
            to.env(SPEC_VARIABLE, self.spec_for(SandboxPurpose::Filter))
                .env(PROGRAM_VARIABLE, program());
        }
        for setting in drivers.iter() {
            to.arg("-c").arg(setting);
        }
    }

    /// Runs a program in a sandbox of its own.
    pub(crate) fn inside(
        &self,
        git: &Git,
        dir: &Path,
        purpose: SandboxPurpose,
        verb: &str,
    ) -> Command {
        let mut process = std::process::Command::new(program());
        process.env_clear().envs(git.environment.iter()).current_dir(dir);
        process.env("GIT_EDITOR", "true").env(SPEC_VARIABLE, self.spec_for(purpose));
        process.args(["confine", "--"]);
        Command::new(process, verb, dir)
    }

    fn spec_for(&self, purpose: SandboxPurpose) -> String {
        serde_json::to_string(&SandboxSpec { purpose, ..self.spec.clone() }).unwrap_or_default()
    }
}

fn program() -> PathBuf {
    process::this_program_for_others().unwrap_or_else(|_| "inspan".into())
}

/// The setting that runs a filter or a merge driver in the sandbox. Git LFS runs nothing from the
/// tree, and has to write to the real repository.
fn moved_inside((key, command): (&str, &str)) -> Option<OsString> {
    let placeholders = match (key.split_once('.')?.0, key.rsplit_once('.')?.1) {
        ("filter", "clean" | "smudge" | "process") => FILTER_PLACEHOLDERS,
        ("merge", "driver") => DRIVER_PLACEHOLDERS,
        _ => return None,
    };
    if command.is_empty() || command.starts_with("git-lfs ") || command.starts_with("git lfs ") {
        return None;
    }
    // git quotes what it fills in, so that is passed as arguments and not inside the quoted script.
    let mut script = command.to_owned();
    let mut arguments = String::new();
    let used = placeholders.iter().filter(|placeholder| command.contains(**placeholder));
    for (index, placeholder) in used.enumerate() {
        script = script.replace(placeholder, &format!("\"${}\"", index + 1));
        arguments += &format!(" {placeholder}");
    }
    let script = script.replace('\'', "'\\''");
    Some(
        format!("{key}=\"${PROGRAM_VARIABLE}\" confine -- /bin/sh -c '{script}' sh{arguments}")
            .into(),
    )
}
