//! Running the repository's hooks: in the sandbox if the worktree has one, and otherwise as git does.

use std::fs;
use std::path::PathBuf;

use inspan_core::CommitId;
use inspan_core::sandbox::{BLOCKS_FILE, NOT_STARTED, Purpose};
use inspan_sys::{At, files};

use super::Guard;
use super::config::Config;
use crate::command::{Command, Output};
use crate::{Result, Worktree};

const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];
const COMMIT: &str = "commit --quiet --cleanup=whitespace --file=-";
/// Gives `commit-msg` the message on standard input as a file, and prints what it makes of it.
const COMMIT_MSG: &str = r#"file=$(git rev-parse --git-path COMMIT_EDITMSG) && cat >"$file" &&
git hook run --ignore-missing commit-msg -- "$file" >&2 && cat "$file""#;
/// `git hook run` can pass standard input on only since git 2.40.
const PRE_PUSH: &str = r#"exec "$(git rev-parse --git-path hooks/pre-push)" "$@""#;

impl Worktree {
    /// Commits what is staged. The exit status is 1 if a hook refuses.
    pub(crate) fn commit_with_hooks(&self, message: &str) -> Result<Output> {
        let Some(guard) = self.guard() else {
            return self.git_with_hooks(COMMIT)?.input(message).output();
        };
        if !self.has_hook(&COMMIT_HOOKS)? {
            return self.git(COMMIT).input(message).output();
        }
        let commit = self.inside(guard, Purpose::Work, "commit").arg("git").args(COMMIT.split(' '));
        let output = finish(guard, commit.input(message));
        self.take_commits().and(output)
    }

    /// The message as `commit-msg` leaves it, or else what the hook said against it.
    pub(crate) fn commit_msg(&self, message: &str) -> Result<std::result::Result<Vec<u8>, String>> {
        let Some(guard) = self.guard() else {
            let file = self.admin.join("COMMIT_EDITMSG");
            fs::write(&file, message).at("write", &file)?;
            let hook = self.git_with_hooks("hook run --ignore-missing commit-msg --")?;
            let output = hook.arg(&file).output()?;
            let message = fs::read(&file).at("read", &file)?;
            return Ok(if output.code == Some(0) { Ok(message) } else { Err(output.said()) });
        };
        if !self.has_hook(&["commit-msg"])? {
            return Ok(Ok(message.into()));
        }
        let hook = self.inside(guard, Purpose::Script, "hook").args(["/bin/sh", "-c", COMMIT_MSG]);
        let output = finish(guard, hook.input(message))?;
        Ok(if output.code == Some(0) { Ok(output.stdout) } else { Err(output.said()) })
    }

    pub(crate) fn post_checkout(&self, head: &str) -> Result<()> {
        let words = "hook run --ignore-missing post-checkout --";
        let arguments = [&"0".repeat(head.len()), head, "1"];
        match self.guard() {
            None => self.git_with_hooks(words)?.args(arguments).run(),
            Some(guard) if self.has_hook(&["post-checkout"])? => {
                let hook = self.inside(guard, Purpose::Script, "hook").arg("git");
                succeed(guard, hook.args(words.split(' ')).args(arguments))
            }
            Some(_) => Ok(()),
        }
    }

    /// Runs the hook apart from the push, which may have the forge's token in its environment.
    /// Returns whether the hook is also meant to upload large files, which takes a login and so is
    /// left to the caller.
    pub(crate) fn pre_push(
        &self,
        remote: &str,
        url: &str,
        theirs: Option<&CommitId>,
    ) -> Result<bool> {
        if !self.has_hook(&["pre-push"])? {
            return Ok(false);
        }
        let head = &self.tree.head;
        let theirs = theirs.map_or_else(|| "0".repeat(head.0.len()), ToString::to_string);
        let given = |hook: Command| {
            hook.args([remote, &inspan_core::secrets::without_logins(url)])
                .env("GIT_LFS_SKIP_PUSH", "1")
                .input(format!("{head} {head} {} {theirs}\n", self.branch_ref()))
        };
        match self.guard() {
            Some(guard) => {
                let shell = self.inside(guard, Purpose::Script, "push");
                succeed(guard, given(shell.args(["/bin/sh", "-c", PRE_PUSH, "sh"])))?;
            }
            None => {
                let find = "rev-parse --path-format=absolute --git-path hooks/pre-push";
                let mut hook = std::process::Command::new("/bin/sh");
                hook.args(["-c", r#"exec "$0" "$@""#, &self.git_with_hooks(find)?.text()?]);
                hook.env_clear().envs(self.repo.git.environment.iter()).current_dir(self.path());
                given(Command::new(hook, "push", self.path())).run()?;
            }
        }
        Ok(self.repo.git_dir.join("lfs/objects").is_dir())
    }

    /// A relative `core.hooksPath` is taken from the user's checkout. The worktree's own may be
    /// ignored and so absent, as husky's is, or may have been edited by the agent.
    pub(crate) fn git_with_hooks(&self, words: &str) -> Result<Command> {
        if self.guard().is_some() {
            return Ok(self.git(words));
        }
        let hooks = self.repo.git("config --type=path core.hooksPath").maybe()?;
        let hooks = hooks.map(|path| self.repo.path.join(path)).filter(|dir| dir.is_dir());
        let setting = hooks.map(|dir| format!("core.hooksPath={}", dir.display()).into());
        Ok(self.repo.git.configured(self.path(), setting.as_slice(), words))
    }

    fn has_hook(&self, names: &[&str]) -> Result<bool> {
        let listing = self.repo.git.unguarded().at(&self.admin, "--git-dir=. config --list -z");
        let config = Config::parse(&listing.text()?);
        let dirs: Vec<PathBuf> = match config.hooks_path(&self.repo.git_dir, self.path()) {
            Some(path) => {
                let path = files::under_home(path.as_ref(), self.repo.git.environment.path("HOME"));
                vec![self.repo.path.join(&path), self.path().join(&path)]
            }
            None => vec![self.repo.git_dir.join("hooks")],
        };
        let dir = dirs.into_iter().find(|dir| dir.is_dir()).unwrap_or_default();
        let is_there = |name: &&str| {
            files::find_program(&dir.join(name).to_string_lossy(), None).is_some()
                || config.iter().any(|(key, event)| key.starts_with("hook.") && event == *name)
        };
        Ok(names.iter().any(is_there))
    }

    fn inside(&self, guard: &Guard, purpose: Purpose, verb: &str) -> Command {
        guard.inside(&self.repo.git, self.path(), purpose, verb)
    }
}

/// A hook that failed on a block, was killed or never ran has not refused the work.
fn finish(guard: &Guard, command: Command) -> Result<Output> {
    let output = command.output()?;
    let was_blocked = guard.spec.state.join(BLOCKS_FILE).exists();
    if was_blocked || matches!(output.code, None | Some(NOT_STARTED)) {
        return Err(output.error());
    }
    Ok(output)
}

fn succeed(guard: &Guard, command: Command) -> Result<()> {
    let output = finish(guard, command)?;
    if output.code == Some(0) { Ok(()) } else { Err(output.error()) }
}
