//! Running git.

pub(crate) mod private_repo_config;
pub(crate) mod sandbox_guard;
pub(crate) mod status;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use inspan_core::{CommitId, Environment, UserError};
use inspan_sys::{IoContext, files};

pub(crate) use self::sandbox_guard::SandboxGuard;
use crate::{GitError, Result};

/// What an error says of a git that a signal ended.
pub const KILLED: &str = "it was killed";
const ECHILD: i32 = 10;
const OLDEST: (u32, u32) = (2, 38);
const HOOK_OUTPUT_BYTES: u64 = 64 << 10;

/// Commands that list every ref or worktree. They fail if one is removed under them, and can be
/// repeated.
const LISTING_COMMANDS: [&str; 3] = ["fetch", "rev-list", "worktree"];
/// What such a failure says.
const REMOVED_WHILE_LISTED: [&str; 2] = ["worktrees/inspan-", "bad object refs/"];
const LISTING_RETRIES: usize = 3;

/// inspan writes UTF-8, whatever encoding the user types their own messages in.
pub(crate) const UTF8_MESSAGES: &str = "i18n.commitEncoding=UTF-8";
/// Wait for other tasks' locks, start no process that outlives the command, and turn off settings
/// that change the output.
const SETTINGS: [&str; 9] = [
    UTF8_MESSAGES,
    "i18n.logOutputEncoding=UTF-8",
    "core.packedRefsTimeout=5000",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "log.showSignature=false",
    "submodule.recurse=false",
];

/// The git on one environment's `PATH`, run with that environment.
#[derive(Clone, Debug)]
pub struct Git {
    pub(crate) environment: Arc<Environment>,
    pub(crate) guard: Option<Arc<SandboxGuard>>,
    /// The repositories in which it has found the user's name and email. A batch asks once for each.
    pub(crate) has_identity_in: Arc<Mutex<BTreeSet<PathBuf>>>,
}

pub(crate) struct Command {
    pub(crate) process: process::Command,
    verb: String,
    dir: PathBuf,
    input: Option<Input>,
}

enum Input {
    Bytes(Vec<u8>),
    File(File),
}

pub(crate) struct Output {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    stderr: String,
    verb: String,
}

impl Git {
    pub fn new(environment: Environment) -> Self {
        Self { environment: Arc::new(environment), guard: None, has_identity_in: Arc::default() }
    }

    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// git's version, if git is installed and new enough. The answer is cached until the program's
    /// file changes.
    pub fn version(&self) -> std::result::Result<String, UserError> {
        type Program = (PathBuf, Option<SystemTime>);
        static LAST: Mutex<Option<(Program, String)>> = Mutex::new(None);
        let path = files::find_program("git", self.environment.get("PATH")).unwrap_or_default();
        let program = (path.clone(), path.metadata().and_then(|found| found.modified()).ok());
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, version)) = last.as_ref().filter(|(known, _)| *known == program) {
            return Ok(version.clone());
        }
        self.ask_version().inspect(|version| *last = Some((program, version.clone())))
    }

    fn ask_version(&self) -> std::result::Result<String, UserError> {
        let refuse = |why: String| UserError::failure(why, "install git 2.38 or later");
        let printed = self.at(Path::new("/"), "version").text();
        let printed = printed.map_err(|error| refuse(error.to_string()))?;
        let version = printed.split(' ').nth(2).unwrap_or_default();
        let mut numbers = version.split('.').map_while(|number| number.parse().ok());
        match numbers.next().zip(numbers.next()) {
            Some(found) if found >= OLDEST => Ok(version.to_owned()),
            _ => Err(refuse(format!("{printed} is too old"))),
        }
    }

    /// `words` are inspan's own, split at spaces. Anything from outside goes through `arg`.
    pub(crate) fn at(&self, dir: &Path, words: &str) -> Command {
        self.configured(dir, &[], words)
    }

    pub(crate) fn configured(&self, dir: &Path, settings: &[OsString], words: &str) -> Command {
        // With an absolute path, std can use `posix_spawn` and need not fork the daemon.
        let program = files::find_program("git", self.environment.get("PATH"))
            .filter(|path| path.is_absolute());
        let mut process = process::Command::new(program.unwrap_or_else(|| "git".into()));
        process.env_clear().envs(self.environment.iter()).current_dir("/");
        process.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        process.env("GIT_EDITOR", "true").arg("-C").arg(dir);
        for setting in SETTINGS.iter().map(OsStr::new).chain(settings.iter().map(AsRef::as_ref)) {
            process.arg("-c").arg(setting);
        }
        if let Some((guard, repo)) = self.guard_of(dir) {
            guard.apply(self, repo, dir, &mut process);
        }
        process.args(words.split(' '));
        Command::new(
            process,
            words.split(' ').find(|word| !word.starts_with('-')).unwrap_or(words),
            dir,
        )
    }
}

impl Command {
    /// `verb` names it in an error.
    pub(crate) fn new(process: process::Command, verb: &str, dir: &Path) -> Self {
        Self { process, verb: verb.to_owned(), dir: dir.to_owned(), input: None }
    }

    pub(crate) fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.process.arg(arg);
        self
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.process.args(args);
        self
    }

    pub(crate) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.process.env(name, value);
        self
    }

    pub(crate) fn index(self, index: &Path) -> Self {
        self.env("GIT_INDEX_FILE", index)
    }

    pub(crate) fn input(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.input = Some(Input::Bytes(bytes.into()));
        self
    }

    pub(crate) fn input_file(mut self, file: File) -> Self {
        self.input = Some(Input::File(file));
        self
    }

    /// Gives paths on standard input, each ended by a NUL.
    pub(crate) fn paths(self, paths: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let ended = paths.into_iter().flat_map(|path| [path.as_ref().as_bytes(), b"\0"].concat());
        self.input(ended.collect::<Vec<u8>>())
    }

    fn finish(mut self, stdout: Stdio, limit: u64) -> Result<Output> {
        self.process.stdout(stdout);
        let mut output = self.run_once(limit)?;
        for _ in 0..LISTING_RETRIES {
            let has_lost_one = output.code != Some(0)
                && REMOVED_WHILE_LISTED.iter().any(|words| output.stderr.contains(words));
            if !has_lost_one || !LISTING_COMMANDS.contains(&self.verb.as_str()) {
                break;
            }
            output = self.run_once(limit)?;
        }
        Ok(output)
    }

    /// Errors go to a file, not a pipe: a hook's background process would hold a pipe open.
    fn run_once(&mut self, limit: u64) -> Result<Output> {
        let mut errors = files::scratch()?;
        let input = match self.input.take() {
            Some(Input::File(file)) => Stdio::from(file),
            Some(Input::Bytes(bytes)) => {
                let mut file = files::scratch()?;
                file.write_all(&bytes)
                    .and_then(|()| file.rewind())
                    .at("write for git in", &self.dir)?;
                Stdio::from(file)
            }
            None => Stdio::null(),
        };
        self.process.stdin(input);
        self.process.stderr(errors.try_clone().at("run git in", &self.dir)?);
        let mut child = self.process.spawn().at("run git in", &self.dir)?;

        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let read = child.stdout.take().map(|pipe| pipe.take(limit).read_to_end(&mut stdout));
        let code = match child.wait() {
            // A host collects every child that ends, and may have taken git's status.
            Err(error) if error.raw_os_error() == Some(ECHILD) => None,
            status => status.at("wait for git in", &self.dir)?.code(),
        };
        read.transpose().at("read from git in", &self.dir)?;
        let length = errors.stream_position().unwrap_or(0);
        let tail = errors.seek(SeekFrom::Start(length.saturating_sub(HOOK_OUTPUT_BYTES)));
        tail.and_then(|_| errors.read_to_end(&mut stderr)).at("read from git in", &self.dir)?;
        let stderr = String::from_utf8_lossy(&stderr).trim().to_owned();
        Ok(Output { code, stdout, stderr, verb: self.verb.clone() })
    }

    pub(crate) fn output(self) -> Result<Output> {
        self.finish(Stdio::piped(), u64::MAX)
    }

    pub(crate) fn output_to(self, file: File) -> Result<Output> {
        self.finish(file.into(), 0)
    }

    /// Reads at most `limit` bytes. git fails when its output is closed early, which is not an
    /// error here.
    pub(crate) fn bytes_up_to(self, limit: u64) -> Result<Vec<u8>> {
        let output = self.finish(Stdio::piped(), limit)?;
        let is_cut = output.stdout.len() as u64 == limit;
        if output.code == Some(0) || is_cut { Ok(output.stdout) } else { Err(output.error()) }
    }

    pub(crate) fn bytes(self) -> Result<Vec<u8>> {
        self.bytes_up_to(u64::MAX)
    }

    pub(crate) fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub(crate) fn text(self) -> Result<String> {
        self.bytes().map(|bytes| chomp(&bytes))
    }

    pub(crate) fn id(self) -> Result<CommitId> {
        self.text().map(CommitId)
    }

    pub(crate) fn ids(self) -> Result<Vec<CommitId>> {
        Ok(self.text()?.lines().map(|line| CommitId(line.to_owned())).collect())
    }

    /// For a command that says "no" with exit status 1.
    pub(crate) fn maybe(self) -> Result<Option<String>> {
        let output = self.output()?;
        match output.code {
            Some(0) => Ok(Some(chomp(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(output.error()),
        }
    }

    /// For a command whose output is paths, each ended by a NUL.
    pub(crate) fn records(self) -> Result<Vec<PathBuf>> {
        Ok(records(&self.bytes()?).map(|record| OsStr::from_bytes(record).into()).collect())
    }
}

impl Output {
    pub(crate) fn printed(&self) -> String {
        [self.stderr.as_str(), String::from_utf8_lossy(&self.stdout).trim()]
            .join("\n")
            .trim()
            .into()
    }

    pub(crate) fn error(self) -> GitError {
        let output = match (self.printed(), self.code) {
            (output, None) => format!("{KILLED}\n{output}").trim_end().to_owned(),
            (output, Some(code)) if output.is_empty() => format!("it exited with status {code}"),
            (output, Some(_)) => output,
        };
        GitError::Command { verb: self.verb, output }
    }
}

pub(crate) fn records(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == 0).filter(|record| !record.is_empty())
}

/// Paths as they are shown to people.
pub(crate) fn shown<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
    paths.into_iter().map(|path| path.display().to_string()).collect()
}

fn chomp(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(bytes)).into_owned()
}
