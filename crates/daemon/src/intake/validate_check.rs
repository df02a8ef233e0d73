//! Catching a check that cannot start, before an agent is paid to make it pass.

use std::path::Path;
use std::process::{Command, Stdio};

use inspan_core::spec::{CheckFlag, TaskSettings, TaskSpec};
use inspan_core::{CommitId, Environment, UserError, text};
use inspan_git::{Git, PathTarget};
use inspan_sys::files;

/// Programs whose first argument is a file to run.
const INTERPRETERS: [&str; 8] = ["bash", "node", "perl", "python", "python3", "ruby", "sh", "zsh"];

/// Refuses a check that is sure to fail, and returns a warning for one that is likely to.
pub(super) fn verify(
    git: &Git,
    spec: &TaskSpec,
    settings: &TaskSettings,
    tips: &[CommitId],
    is_draft: bool,
) -> Result<Option<String>, UserError> {
    // A setup or the draft's author may yet install the program, and a worker has its own `PATH`.
    if settings.setup.is_empty() && settings.pool.is_none() && !is_draft {
        for check in &settings.checks {
            must_find_program(&check.command, git.environment())?;
        }
    }
    let (Some(CheckFlag::Command(check)), [source], [tip]) =
        (&spec.flags.check, &spec.repos[..], tips)
    else {
        return Ok(None);
    };
    let repo = git.repo(source);
    let is_committed = |path: &Path| {
        !matches!(repo.follow(tip, &path.to_string_lossy(), 0), Ok(PathTarget::Nothing))
    };
    let words = shlex::split(check).unwrap_or_default();
    let missing = script(&words).filter(|script| !is_committed(script));
    let Some(dir) = &spec.subdirectory else {
        let is_uncommitted = |script: &&Path| source.path.join(script).is_file();
        return Ok(missing.filter(is_uncommitted).map(|script| {
            format!(
                "the check runs {}, which is not committed on {}",
                script.display(),
                source.base
            )
        }));
    };
    let quoted_dir = shlex::try_quote(&dir.to_string_lossy()).unwrap_or_default().into_owned();
    let remedy = format!("to run it where you are, start it with `cd {quoted_dir} && `");
    if words.iter().any(|word| word == "cd") {
        return Ok(None);
    }
    let names = words.iter().map(|word| word.trim_start_matches("./"));
    let mut paths = names.filter(|name| name.contains(['.', '/']) && !name.starts_with(['.', '/']));
    if let Some(path) =
        paths.find(|path| !is_committed(path.as_ref()) && is_committed(&dir.join(path)))
    {
        let message = format!("the check runs at the top of the repository, which has no {path}");
        return Err(UserError::bad_input(message, remedy));
    }
    Ok(Some(format!("the check runs at the top of the repository; {remedy}")))
}

/// The file that a command runs, if its path is relative.
fn script(words: &[String]) -> Option<&Path> {
    let path = match words {
        [program, file, ..] if INTERPRETERS.contains(&program.as_str()) => file,
        [program, ..] if program.contains('/') => program,
        _ => return None,
    };
    let path = path.trim_start_matches("./").trim_end_matches(';');
    (!path.starts_with(['-', '/', '$', '~'])).then(|| Path::new(path))
}

fn must_find_program(check: &str, environment: &Environment) -> Result<(), UserError> {
    let program = check.split_whitespace().next().unwrap_or_default();
    let is_name = program.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
    let has_fallback = check.contains(['|', ';', '\n', '(']);
    if !is_name || has_fallback || files::find_program(program, environment.get("PATH")).is_some() {
        return Ok(());
    }
    // The shell knows its own builtins and keywords.
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#"command -v -- "$0""#, program]).env_clear().envs(environment.iter());
    if shell.stdout(Stdio::null()).status().is_ok_and(|status| !status.success()) {
        return Err(UserError::bad_input(
            format!("the check needs `{}`, which is not on PATH", text::subject(program)),
            "install it, have `setup` install it, or give another --check",
        ));
    }
    Ok(())
}
