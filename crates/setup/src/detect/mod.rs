//! Writing a setup script from the lock files and manifests at a project's root.

mod check_command;
mod javascript;
mod manifests;
mod python;
#[cfg(test)]
mod tests;

pub use self::check_command::propose_check;
use self::manifests::RootFileReader;
pub use self::manifests::{Directory, MANIFEST_BYTES, ProjectFileSource};

/// The shell functions that every script has.
const PRELUDE: &str = include_str!("prelude.sh");

/// What setup may do to the lock files that a project has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockFilePolicy {
    Keep,
    /// Bring them in line with a manifest that the work has changed.
    Update,
}

/// One package manager's part of the script.
struct SetupStep {
    manager: &'static str,
    /// Must be on `PATH`.
    program: &'static str,
    /// A lock file that the commands write, and that the project does not keep.
    unwanted_lock: Option<&'static str>,
    commands: Vec<String>,
}

impl SetupStep {
    fn new(
        root: &RootFileReader,
        manager: &'static str,
        lock: &'static str,
        commands: Vec<String>,
    ) -> Self {
        let unwanted_lock = Some(lock).filter(|lock| !root.has(lock));
        Self { manager, program: manager, unwanted_lock, commands }
    }

    fn script(&self) -> String {
        let lock = self.unwanted_lock.map(|lock| format!("leave_no {lock}"));
        let lines: String =
            lock.iter().chain(&self.commands).map(|command| format!("  {command}\n")).collect();
        format!("if have {}; then\n{lines}fi\n", self.program)
    }
}

/// A shell script that installs what the project needs, if it needs anything. Its first line is a
/// comment that names the package managers.
pub fn detect(project: &dyn ProjectFileSource, locks: LockFilePolicy) -> Option<String> {
    let root = &RootFileReader::of(project);
    let steps = [
        javascript::step(root, locks),
        python::step(root, locks),
        bundler(root),
        go(root),
        cargo(root),
    ];
    let steps: Vec<SetupStep> = steps.into_iter().flatten().collect();
    let managers: Vec<&str> = steps.iter().map(|step| step.manager).collect();
    let body: String = steps.iter().map(SetupStep::script).collect();
    (!steps.is_empty()).then(|| format!("# {}\n{PRELUDE}{body}finish\n", managers.join(", ")))
}

/// The tests are built so that later workspaces find their dependencies compiled. The task may be
/// to fix a base that does not compile.
fn cargo(root: &RootFileReader) -> Option<SetupStep> {
    root.has("Cargo.toml").then(|| {
        let build = format!("run {} --no-run || true", check_command::cargo_test(root));
        SetupStep::new(root, "cargo", "Cargo.lock", vec!["run cargo fetch".to_owned(), build])
    })
}

/// As with cargo, the tests are built and not run.
fn go(root: &RootFileReader) -> Option<SetupStep> {
    (root.has("go.mod") || root.has("go.work")).then(|| SetupStep {
        manager: "go",
        program: "go",
        unwanted_lock: None,
        commands: ["run go mod download", "run go test -count=1 -exec true ./... || true"]
            .map(str::to_owned)
            .into(),
    })
}

/// Gems go into the worktree, unless the project has its own bundler config.
fn bundler(root: &RootFileReader) -> Option<SetupStep> {
    root.has("Gemfile").then(|| {
        let place = (!root.has(".bundle")).then_some("run bundle config set --local path .bundle");
        let commands = place.into_iter().chain(["run bundle install"]).map(str::to_owned).collect();
        SetupStep { program: "bundle", ..SetupStep::new(root, "bundler", "Gemfile.lock", commands) }
    })
}
