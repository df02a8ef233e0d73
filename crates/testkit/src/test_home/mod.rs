//! A directory in which inspan sees nothing of the machine: no agent, key or setting.

mod process_cleanup;
mod task_helpers;
mod toolchains;

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use inspan_sys::{Home, faults, files};
use serde_json::Value;
use tempfile::TempDir;

pub use self::process_cleanup::{is_alive, kill, until_dead};
pub use self::task_helpers::AUTO;
use crate::Terminal;

/// All that is on the test home's `PATH`, besides inspan: what git's scripts and the tests use.
const TOOLS: &str = "basename bash cat chmod chown cp cut df dirname env expr find flock git grep head id ln ls \
                     mkdir mkfifo mv rm sed seq setsid sh sleep sort stty tail touch tr uname unlink wc yes";

const NOBODY: u32 = 65_534;

const CONFIG: &str = r#"
[agents.script]
kind = "command"
command = ["sh", "-c", "exec sh \"$ROOT/agent.sh\""]

[agents.scribe]
kind = "command"
command = ["sh", "-c", "cat >>\"heard-$INSPAN_TASK\""]
"#;

/// Has a repository, `repo`, with one commit on `main`. Its agent runs each task's prompt as a
/// shell script, in which `$TURN` counts from 1 and `gate NAME` waits for [`TestHome::open`].
pub struct TestHome {
    pub root: PathBuf,
    variables: Vec<(String, String)>,
    /// The user that its commands will run as, and whether [`TestHome::hand_over`] has been called.
    user: Option<(u32, AtomicBool)>,
    _dir: TempDir,
}

#[derive(Debug)]
pub struct CommandOutput {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl TestHome {
    pub fn new(inspan: impl AsRef<Path>) -> Self {
        let dir = tempfile::Builder::new().prefix("inspan-test-").tempdir().unwrap();
        let root = files::resolve(dir.path());
        for name in ["bin", "faults", "gates", "heard", "home", "tmp", "user"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        for tool in TOOLS.split_whitespace() {
            if let Some(program) = files::find_program(tool, std::env::var_os("PATH").as_deref()) {
                symlink(program, root.join("bin").join(tool)).unwrap();
            }
        }
        symlink(inspan, root.join("bin/inspan")).unwrap();
        let places = [
            ("HOME", "user"),
            ("INSPAN_HOME", "home"),
            ("PATH", "bin"),
            ("TMPDIR", "tmp"),
            (faults::VARIABLE, "faults"),
        ];
        let variables =
            places.map(|(name, dir)| (name.to_owned(), root.join(dir).display().to_string()));
        let mut home =
            Self { root: root.clone(), variables: variables.into(), user: None, _dir: dir };
        home.set("ROOT", &root.display().to_string());
        home.set("GIT_CONFIG_NOSYSTEM", "1");
        home.write("agent.sh", include_str!("agent.sh"));
        home.write("user/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        home.configure("");
        home.new_repo("repo");
        home.program("bin/gate", include_str!("gate.sh"));
        home
    }

    /// If the tests run as root, [`TestHome::hand_over`] gives it to a user with no rights.
    pub fn for_ordinary_user(mut self) -> Self {
        self.user = (inspan_sys::process::user() == 0).then(|| (NOBODY, AtomicBool::new(false)));
        self
    }

    /// From here on its files and its commands are that user's. Call it before a daemon starts.
    pub fn hand_over(&self) {
        let Some((user, is_handed_over)) = &self.user else { return };
        // The build may lie where only root can read.
        let inspan = self.path("bin/inspan");
        self.sh(&format!(
            "cp {inspan:?} ../inspan; mv ../inspan {inspan:?}; chown -hR {user}:{user} $ROOT"
        ));
        is_handed_over.store(true, Ordering::Relaxed);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    /// Sets the user's config to these lines, and the test home's agents. Unless the lines mention
    /// inspan's sandbox, confined commands may write to the test's root directory.
    pub fn configure(&self, lines: &str) {
        let defaults = [("agent", "script"), ("retry_delay", "10ms")];
        let unset = defaults.iter().filter(|(key, _)| !lines.contains(&format!("{key} =")));
        let defaults: String = unset.map(|(key, value)| format!("{key} = '{value}'\n")).collect();
        // Checks and hooks are confined as they are for users, and may still keep records here.
        let records = if lines.contains("sandbox") {
            String::new()
        } else {
            format!("sandbox_caches = [{:?}]\n", self.root)
        };
        files::replace(
            &self.path("home/config.toml"),
            format!("{defaults}{records}{lines}\n{CONFIG}").as_bytes(),
        )
        .unwrap();
    }

    pub fn new_repo(&self, name: &str) {
        self.write(&format!("{name}/a"), "a\n");
        self.write(&format!("{name}/b"), "b\n");
        self.write(&format!("{name}/.gitignore"), "*.ignored\n.env\n");
        self.sh(&format!(
            "cd \"$ROOT/{name}\" && git init -qb main && git add . && git commit -qm start"
        ));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), contents).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    /// Writes an executable. A shell does it: one that this process wrote could still be open in
    /// another test's fork, and would then refuse to run.
    pub fn program(&self, path: &str, script: &str) {
        self.write(
            "tmp/program",
            if script.starts_with("#!") {
                script.to_owned()
            } else {
                format!("#!/bin/sh\n{script}\n")
            },
        );
        self.sh(&format!("cd $ROOT && mkdir -p \"$(dirname '{path}')\" && cp tmp/program '{path}' && chmod +x '{path}'"));
    }

    /// Puts a program from outside on the test home's `PATH`.
    pub fn link(&self, name: &str, program: &Path) {
        symlink(program, self.path("bin").join(name)).unwrap();
    }

    /// Puts one of this machine's programs on the test home's `PATH`.
    pub fn link_tool(&self, name: &str) {
        let program = files::find_program(name, std::env::var_os("PATH").as_deref());
        self.link(name, &program.unwrap_or_else(|| panic!("{name} is not installed")));
    }

    /// A program of the test home, to be run in `repo`.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.root.join("bin").join(program));
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(self.path("repo"));
        command.stdin(Stdio::null());
        if let Some((user, _)) =
            self.user.as_ref().filter(|(_, is_handed_over)| is_handed_over.load(Ordering::Relaxed))
        {
            command.uid(*user).gid(*user);
        }
        command
    }

    pub fn inspan(&self, args: &[&str]) -> CommandOutput {
        CommandOutput::of(self.command("inspan").args(args))
    }

    /// Starts inspan on a pseudo-terminal.
    pub fn terminal(&self, args: &[&str], columns: u16) -> Terminal {
        let mut command = self.command("inspan");
        command.args(args);
        Terminal::run(command, columns)
    }

    pub fn try_sh(&self, script: &str) -> CommandOutput {
        CommandOutput::of(self.command("sh").args(["-ec", script]))
    }

    /// The output of a script that must succeed, without its last newline.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).ends(0).out.trim_end().to_owned()
    }

    /// The output of `inspan ARGS --json`.
    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.sh(&format!("inspan --json {args}"))).unwrap()
    }
}

impl Drop for TestHome {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.read("home/daemon.log"));
        }
        self.kill_everything();
        Home::at(&self.path("home")).forget_alias();
    }
}

impl CommandOutput {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn ends(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.out, self.err);
        self
    }
}
