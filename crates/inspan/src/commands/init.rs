//! `init`.

use std::fs;
use std::io::{IsTerminal, stdin};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use inspan_config::{Config, REPO_FILE, Section, with_check};
use inspan_core::{Refusal, limits};
use inspan_sys::{At, files};
use serde_json::json;

use crate::args::InitArgs;
use crate::out::{self, BOLD, PLAIN, paint};
use crate::{Context, Exit, Outcome};

pub(super) fn init(args: InitArgs, cx: &Context) -> Outcome {
    let (repo, dir) = cx.repo(args.repo.as_deref())?;
    let root = dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&repo.path);
    let file = if args.shared {
        files::resolve(&root.join(REPO_FILE))
    } else {
        cx.client.home.config().to_owned()
    };
    let text = Config::read(&file)?;
    let current = match args.shared {
        true => Section::of_repo(&file.display().to_string(), text.as_bytes())?.check,
        false => {
            let user_home = cx.client.environment.get("HOME").map(Path::new);
            Config::parse(&file, &text, user_home)?
                .section(&repo.path)
                .and_then(|it| it.check.clone())
        }
    };

    let check = match args.check.or(current.clone()) {
        Some(check) => Some(check),
        None if stdin().is_terminal() && !cx.out.json => confirm(propose(root))?,
        None => propose(root).map(str::to_owned),
    };
    let written = check.as_ref().filter(|_| check != current);
    if let Some(check) = written {
        limits::check_word("--check", check)?;
        let text =
            with_check(&file, &text, Some(repo.path.as_path()).filter(|_| !args.shared), check)?;
        write(&file, &text, args.shared)?;
    }

    let report =
        json!({"repo": repo.path, "file": file, "check": check, "written": written.is_some()});
    let said = match (&check, written) {
        (None, _) => {
            "Found no tests to propose as the check. Name one: inspan init --check CMD".to_owned()
        }
        (Some(check), None) => {
            format!("The check is already `{check}`, in {}. --check changes it.", file.display())
        }
        (Some(check), Some(_)) => format!("The check is `{check}`, now in {}.", file.display()),
    };
    cx.out.data(&report, |_| paint(PLAIN, said));
    if args.shared && written.is_some() {
        cx.out.remark("Commit that file, as it is read from the base; then run `inspan trust`.");
    }
    Ok(Exit::Success)
}

fn write(file: &Path, text: &str, is_shared: bool) -> Result<(), Refusal> {
    let (dir, is_new) = (file.with_file_name(""), !file.exists());
    fs::create_dir_all(&dir).at("create", &dir)?;
    files::replace(file, text.as_bytes())?;
    if is_shared && is_new {
        fs::set_permissions(file, fs::Permissions::from_mode(0o644)).at("write", file)?;
    }
    Ok(())
}

fn confirm(proposal: Option<&str>) -> Result<Option<String>, Refusal> {
    out::prompt(&match proposal {
        Some(check) => format!(
            "Check each task with {}? Enter accepts; or type another command: ",
            paint(BOLD, check)
        ),
        None => "Which command should check each task? ".to_owned(),
    });
    let mut line = String::new();
    let is_closed = stdin().read_line(&mut line).at("read", "the terminal")? == 0;
    Ok(match line.trim() {
        _ if is_closed => None,
        "" | "y" | "yes" => proposal.map(str::to_owned),
        "n" | "no" => None,
        other => Some(other.to_owned()),
    })
}

/// The command that runs a project's tests, going by the files at its root.
fn propose(root: &Path) -> Option<&'static str> {
    let has = |name: &str| root.join(name).exists();
    let read = |name: &str| {
        fs::read(root.join(name))
            .map(|it| String::from_utf8_lossy(&it).into_owned())
            .unwrap_or_default()
    };
    let by_lock = |choices: &[(&str, &'static str)], usual| {
        choices.iter().find(|(lock, _)| has(lock)).map_or(usual, |it| it.1)
    };
    let package: serde_json::Value =
        serde_json::from_str(read("package.json").trim_start_matches('\u{feff}'))
            .unwrap_or_default();
    let is_python_test = |path: std::path::PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
    };
    let has_target = |target: &str| {
        ["Makefile", "makefile", "GNUmakefile"]
            .iter()
            .any(|file| read(file).lines().any(|line| line.starts_with(target)))
    };

    if has("Cargo.toml") {
        Some(if read("Cargo.toml").contains("[workspace]") {
            "cargo test --workspace"
        } else {
            "cargo test"
        })
    } else if package["scripts"]["test"]
        .as_str()
        .is_some_and(|script| !script.contains("no test specified"))
    {
        Some(by_lock(
            &[
                ("pnpm-lock.yaml", "pnpm test"),
                ("yarn.lock", "yarn test"),
                ("bun.lock", "bun run test"),
            ],
            "npm test",
        ))
    } else if has("go.mod") {
        Some("go test ./...")
    } else if has("pytest.ini")
        || has("conftest.py")
        || ["pyproject.toml", "setup.cfg", "tox.ini"]
            .iter()
            .any(|file| read(file).contains("pytest"))
        || ["", "tests", "test"]
            .iter()
            .any(|dir| files::children(&root.join(dir)).any(is_python_test))
    {
        Some(by_lock(
            &[("uv.lock", "uv run pytest"), ("poetry.lock", "poetry run pytest")],
            "pytest",
        ))
    } else if has_target("test:") {
        Some("make test")
    } else if has_target("check:") {
        Some("make check")
    } else {
        has("pyproject.toml").then_some("pytest")
    }
}
