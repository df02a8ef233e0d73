//! Running the repository's hooks: in the sandbox if the worktree has one, and otherwise as git does.

use std::fs;
use std::path::{Component, Path, PathBuf};

use inspan_core::CommitId;
use inspan_core::sandbox::{BLOCKS_FILE, NOT_STARTED, SandboxPurpose};
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::command::SandboxGuard;
use crate::command::private_repo_config::EffectiveGitConfig;
use crate::command::{Command, Output, UTF8_MESSAGES};
use crate::worktree::PrivateRepo;
use crate::worktree::Worktree;

const COMMIT_HOOKS: [&str; 4] = ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"];
const MESSAGE_HOOKS: [&str; 2] = ["prepare-commit-msg", "commit-msg"];
/// git writes it after `pre-commit`, and before the other hooks.
const MESSAGE_FILE: &str = "COMMIT_EDITMSG";
/// Gives a hook the message on standard input as a file, and prints what the hook makes of it.
const MESSAGE_HOOK: &str = r#"hook=$1; shift
file=$(git rev-parse --git-path COMMIT_EDITMSG) && cat >"$file" &&
git hook run --ignore-missing "$hook" -- "$file" "$@" >&2 && cat "$file""#;
/// `git hook run` can pass standard input on only since git 2.40.
const PRE_PUSH: &str = r#"exec "$(git rev-parse --git-path hooks/pre-push)" "$@""#;

/// A hook's objection to a commit.
pub(crate) struct HookFailure {
    pub(crate) hook: &'static str,
    pub(crate) output: String,
}

impl Worktree {
    /// Commits what is staged.
    pub(crate) fn commit_with_hooks(&self, message: &str) -> Result<Option<HookFailure>> {
        let config = self.config()?;
        let cleanup = if self.strips_comments(&config, message)? { "strip" } else { "whitespace" };
        let words = format!("commit --quiet --cleanup={cleanup} --file=-");
        let (output, has_message) = match self.guard() {
            Some(guard) if self.has_hook(&config, &COMMIT_HOOKS) => {
                let commit = self.inside(guard, SandboxPurpose::Work, "commit");
                let commit = commit.args(["git", "-c", UTF8_MESSAGES]).args(words.split(' '));
                let output = finish(guard, commit.input(message));
                let private = PrivateRepo::dir_for(&guard.spec, self.path());
                let has_message = private.join(MESSAGE_FILE).exists();
                (self.take_commits().and(output)?, has_message)
            }
            _ => {
                let file = self.entry.join(MESSAGE_FILE);
                files::remove(&file)?;
                (self.git_with_hooks(&config, &words).input(message).output()?, file.exists())
            }
        };
        let hook = match output.code {
            Some(0) => return Ok(None),
            Some(1) if !has_message => "pre-commit",
            Some(1) => self.run_message_hooks(message)?.err().map_or("commit-msg", |f| f.hook),
            _ => return Err(output.error()),
        };
        Ok(Some(HookFailure { hook, output: output.printed() }))
    }

    /// The message as `prepare-commit-msg` and `commit-msg` leave it.
    pub(crate) fn run_message_hooks(
        &self,
        message: &str,
    ) -> Result<std::result::Result<Vec<u8>, HookFailure>> {
        let config = self.config()?;
        let strips_comments = self.strips_comments(&config, message)?;
        let mut message = message.as_bytes().to_vec();
        for hook in MESSAGE_HOOKS.into_iter().filter(|hook| self.has_hook(&config, &[hook])) {
            let source = (hook == "prepare-commit-msg").then_some("message");
            let output = match self.guard() {
                Some(guard) => {
                    let shell = self.inside(guard, SandboxPurpose::Script, "hook");
                    let script = shell.args(["/bin/sh", "-c", MESSAGE_HOOK, "sh", hook]);
                    let mut output = finish(guard, script.args(source).input(message))?;
                    message = std::mem::take(&mut output.stdout);
                    output
                }
                None => {
                    let file = self.entry.join(MESSAGE_FILE);
                    fs::write(&file, message).at("write", &file)?;
                    let run = self.git_with_hooks(&config, "hook run --ignore-missing");
                    let output = run.args([hook, "--"]).arg(&file).args(source).output()?;
                    message = fs::read(&file).at("read", &file)?;
                    output
                }
            };
            if output.code != Some(0) {
                return Ok(Err(HookFailure { hook, output: output.printed() }));
            }
        }
        Ok(Ok(if strips_comments { self.without_comments(message)? } else { message }))
    }

    /// As `commit.cleanup` says, unless that would drop the subject, as it would `#12 Fix it`.
    fn strips_comments(&self, config: &EffectiveGitConfig, message: &str) -> Result<bool> {
        let subject = message.lines().next().unwrap_or_default();
        Ok(config.get("commit.cleanup") == Some("strip")
            && !self.without_comments(subject)?.is_empty())
    }

    fn without_comments(&self, text: impl Into<Vec<u8>>) -> Result<Vec<u8>> {
        self.repo.git_as_user("stripspace --strip-comments").input(text).bytes()
    }

    /// The user's hooks may be in an ignored directory, as husky's are. Without a copy, an agent
    /// outside the sandbox would commit with no hooks.
    pub(crate) fn copy_ignored_hooks(&self) -> Result<()> {
        let config = self.config()?;
        let Some(path) = config.get("core.hookspath") else { return Ok(()) };
        let is_inside = Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        for checkout in self.repo.users_checkouts() {
            if is_inside && !self.path().join(path).exists() && checkout.join(path).is_dir() {
                for file in self.matching(&checkout, &[path.to_owned()])? {
                    self.copy_one(&checkout, &file)?;
                }
            }
        }
        Ok(())
    }

    pub(crate) fn post_checkout(&self, head: &str) -> Result<()> {
        let words = "hook run --ignore-missing post-checkout --";
        let arguments = [&"0".repeat(head.len()), head, "1"];
        let config = self.config()?;
        match self.guard() {
            None => self.git_with_hooks(&config, words).args(arguments).run(),
            Some(guard) if self.has_hook(&config, &["post-checkout"]) => {
                let hook = self.inside(guard, SandboxPurpose::Script, "hook").arg("git");
                succeed(guard, hook.args(words.split(' ')).args(arguments))
            }
            Some(_) => Ok(()),
        }
    }

    /// Runs the hook apart from the push, which may have the forge's token in its environment.
    /// Returns whether the hook is also meant to upload large files, which takes a login and so is
    /// left to the caller.
    pub(crate) fn pre_push(&self, remote: &str, theirs: Option<&CommitId>) -> Result<bool> {
        let config = self.config()?;
        if !self.has_hook(&config, &["pre-push"]) {
            return Ok(false);
        }
        let url = inspan_core::secret_detection::without_logins(&self.repo.remote_url(remote)?);
        let head = &self.tree.head;
        let theirs = theirs.map_or_else(|| "0".repeat(head.0.len()), ToString::to_string);
        let given = |hook: Command| {
            hook.args([remote, &url])
                .env("GIT_LFS_SKIP_PUSH", "1")
                .input(format!("{head} {head} {} {theirs}\n", self.branch_ref()))
        };
        match self.guard() {
            Some(guard) => {
                let shell = self.inside(guard, SandboxPurpose::Script, "push");
                succeed(guard, given(shell.args(["/bin/sh", "-c", PRE_PUSH, "sh"])))?;
            }
            None => {
                let find = "rev-parse --path-format=absolute --git-path hooks/pre-push";
                let mut hook = std::process::Command::new("/bin/sh");
                let path = self.git_with_hooks(&config, find).text()?;
                hook.args(["-c", r#"exec "$0" "$@""#, &path]);
                hook.env_clear().envs(self.repo.git.environment.iter()).current_dir(self.path());
                given(Command::new(hook, "push", self.path())).run()?;
            }
        }
        Ok(self.repo.git_dir.join("lfs/objects").is_dir())
    }

    fn config(&self) -> Result<EffectiveGitConfig> {
        let git = self.repo.git.unguarded();
        let listing = git.at(&self.entry, "--git-dir=. config --list -z").text()?;
        EffectiveGitConfig::parse(&listing).with_includes_of(&git, &self.repo.users_checkout())
    }

    /// A relative `core.hooksPath` is taken from the user's checkout. The worktree's own may be
    /// ignored and so absent, as husky's is, or may have been edited by the agent.
    fn hooks_dir(&self, config: &EffectiveGitConfig) -> PathBuf {
        let Some(path) = config.hooks_path(&self.repo.git_dir, self.path()) else {
            return self.repo.git_dir.join("hooks");
        };
        let path = files::under_home(path.as_ref(), self.repo.git.environment.path("HOME"));
        let mut dirs = self.repo.users_checkouts().into_iter().map(|dir| dir.join(&path));
        dirs.find(|dir| dir.is_dir()).unwrap_or_else(|| self.path().join(&path))
    }

    /// With a sandbox, hooks stay off: they may run only inside it.
    fn git_with_hooks(&self, config: &EffectiveGitConfig, words: &str) -> Command {
        let mut settings = config.included_settings();
        settings.push(format!("core.hooksPath={}", self.hooks_dir(config).display()).into());
        self.repo.git.configured(self.path(), &settings, words)
    }

    fn has_hook(&self, config: &EffectiveGitConfig, names: &[&str]) -> bool {
        let dir = self.hooks_dir(config);
        let is_there = |name: &&str| {
            files::find_program(&dir.join(name).to_string_lossy(), None).is_some()
                || config.iter().any(|(key, event)| key.starts_with("hook.") && event == *name)
        };
        names.iter().any(is_there)
    }

    fn inside(&self, guard: &SandboxGuard, purpose: SandboxPurpose, verb: &str) -> Command {
        guard.inside(&self.repo.git, self.path(), purpose, verb)
    }
}

/// A hook that failed on a block, was killed or never ran has not refused the work.
fn finish(guard: &SandboxGuard, command: Command) -> Result<Output> {
    let output = command.output()?;
    let was_blocked = guard.spec.state.join(BLOCKS_FILE).exists();
    if was_blocked || matches!(output.code, None | Some(NOT_STARTED)) {
        return Err(output.error());
    }
    Ok(output)
}

fn succeed(guard: &SandboxGuard, command: Command) -> Result<()> {
    let output = finish(guard, command)?;
    if output.code == Some(0) { Ok(()) } else { Err(output.error()) }
}
