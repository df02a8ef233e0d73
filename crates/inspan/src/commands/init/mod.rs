//! `init`.

mod forge;
mod trial;

use std::fs;
use std::io::{IsTerminal, stdin};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use inspan_config::{Config, Heading, REPO_FILE, Section, with_setting};
use inspan_core::{Landing, Refusal, limits};
use inspan_setup::{Directory, propose_check};
use inspan_sys::{At, files};
use serde_json::json;

pub(crate) use self::trial::remove_trial;
use crate::args::InitArgs;
use crate::out::{self, BOLD, PLAIN, paint};
use crate::{Context, Exit, Outcome};

pub(super) fn init(args: InitArgs, cx: &Context) -> Outcome {
    let (repo, dir) = cx.repo(args.repo.as_deref())?;
    let root = dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&repo.path);
    let (users, environment) = (cx.client.home.config(), &cx.client.environment);
    let config = cx.config();
    let (file, heading, section) = match args.shared {
        true => {
            let file = files::resolve(&root.join(REPO_FILE));
            let section =
                Section::of_repo(&file.display().to_string(), Config::read(&file)?.as_bytes())?;
            (file, Heading::Top, section)
        }
        false => (
            users.to_owned(),
            Heading::Repo { path: &repo.path, user_home: environment.path("HOME") },
            config.clone()?.section(&repo.path).cloned().unwrap_or_default(),
        ),
    };
    let set = |file: &Path, heading, setting| {
        write(file, &with_setting(file, &Config::read(file)?, heading, setting)?, file != users)
    };
    let (current, is_interactive) = (section.check, stdin().is_terminal() && !cx.out.json);

    let check = match args.check.or(current.clone()) {
        Some(check) => Some(check),
        None if is_interactive => confirm(propose_check(&Directory(root)))?,
        None => propose_check(&Directory(root)).map(str::to_owned),
    };
    let written = check.as_ref().filter(|_| check != current);
    if let Some(check) = written {
        limits::check_word("--check", check)?;
        set(&file, heading, ("check", check))?;
    }

    let own = config.as_ref().ok().and_then(|it| it.section(&repo.path)?.check.as_ref());
    if let Some(own) = own.filter(|own| args.shared && check.as_ref() != Some(own)) {
        out::warn(format!("your tasks keep the check `{own}`, which is in {}", users.display()));
    }

    let chosen = args.land.or(section.land);
    let seen = match chosen {
        None | Some(Landing::Pr) => {
            forge::look(&repo, &config.clone().unwrap_or_default(), environment)
        }
        Some(_) => None,
    };
    let proposal = seen.as_ref().filter(|_| chosen.is_none());
    let land = match proposal {
        Some(seen) if is_interactive => wants_pulls(&seen.host)?.then_some(Landing::Pr),
        _ => args.land,
    };
    if let Some(land) = land {
        set(&file, heading, ("land", land.as_str()))?;
    }
    if let Some(seen) = seen.as_ref().filter(|seen| land == Some(Landing::Pr) && !seen.is_known) {
        // A file with a fault is not added to.
        config?;
        set(users, Heading::Forge(&seen.host), ("kind", seen.kind.name))?;
    }

    let has_written = written.is_some() || land.is_some();
    let mut report = json!({
        "repo": repo.path, "file": file, "check": check, "written": has_written,
        "land": land.or(section.land), "forge": seen.as_ref().map(|seen| seen.kind.name),
    });
    let said = match (&check, written) {
        (None, _) => {
            "Found no tests to propose as the check. Name one: inspan init --check CMD".to_owned()
        }
        (Some(check), None) => {
            format!("The check is already `{check}`, in {}. --check changes it.", file.display())
        }
        (Some(check), Some(_)) => format!("The check is `{check}`, now in {}.", file.display()),
    };
    let more = match (land, proposal) {
        (Some(land), _) => format!("\nWork now lands by `{land}`."),
        (None, Some(seen)) if !is_interactive => format!(
            "\nIt is on {}. To land through pull requests: inspan init --land pr",
            seen.host
        ),
        _ => String::new(),
    };
    if !cx.out.json {
        cx.out.write(&format!("{}\n", paint(PLAIN, said + &more)));
    }
    if args.shared && has_written {
        cx.out.remark("Commit that file, as it is read from the base; then run `inspan trust`.");
    }
    let chosen_check = written.filter(|_| args.shared).cloned();
    report["trial"] = json!((!args.no_trial).then(|| trial::run(&repo, &dir, chosen_check, cx)));
    cx.out.data(&report, |_| String::new());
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

/// Pushing takes a clear yes.
fn wants_pulls(host: &str) -> Result<bool, Refusal> {
    out::prompt(&format!(
        "It is on {}. Land work through pull requests? [y/N] ",
        paint(BOLD, host)
    ));
    let mut line = String::new();
    stdin().read_line(&mut line).at("read", "the terminal")?;
    Ok(["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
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
