//! `init`.

mod detect_forge;
mod run_trial;

use std::fs;
use std::io::{IsTerminal, stdin};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use inspan_config::{Config, ConfigSection, REPO_FILE, TaskSettingsLayer, with_setting};
use inspan_core::landing::LandMethod;
use inspan_core::{UserError, input_limits};
use inspan_setup::{Directory, propose_check};
use inspan_sys::{IoContext, files};
use serde_json::json;

pub(crate) use self::run_trial::remove_trial;
use crate::args::InitArgs;
use crate::printer::{self, BOLD, PLAIN, paint};
use crate::{Context, Exit, ExitResult};

pub(super) fn init(args: InitArgs, cx: &Context) -> ExitResult {
    let (repo, dir) = cx.repo(args.repo.as_deref())?;
    let root = dir.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&repo.path);
    let user_file = cx.client.home.config();
    let environment = &cx.client.environment;
    let config = cx.config();
    let (file, heading, section) = if args.shared {
        let file = files::resolve(&root.join(REPO_FILE));
        let section = TaskSettingsLayer::of_repo(
            &file.display().to_string(),
            Config::read(&file)?.as_bytes(),
        )?;
        (file, ConfigSection::Top, section)
    } else {
        let heading = ConfigSection::Repo { path: &repo.path, user_home: environment.path("HOME") };
        let section = config.clone()?.section(&repo.path).cloned().unwrap_or_default();
        (user_file.to_owned(), heading, section)
    };
    let set = |file: &Path, heading, setting| {
        write(file, &with_setting(file, &Config::read(file)?, heading, setting)?, file != user_file)
    };
    let current = section.check;
    let is_interactive = stdin().is_terminal() && !cx.out.json;

    let check = match args.check.or(current.clone()) {
        Some(check) => Some(check),
        None if is_interactive => ask_for_check(propose_check(&Directory(root)))?,
        None => propose_check(&Directory(root)).map(str::to_owned),
    };
    let written = if check == current { None } else { check.as_ref() };
    if let Some(check) = written {
        input_limits::check_word("--check", check)?;
        set(&file, heading, ("check", check))?;
    }

    let user_check =
        config.as_ref().ok().and_then(|config| config.section(&repo.path)?.check.as_ref());
    if args.shared
        && let Some(user_check) = user_check
        && check.as_ref() != Some(user_check)
    {
        printer::warn(format!(
            "your tasks keep the check `{user_check}`, which is in {}",
            user_file.display()
        ));
    }

    let chosen = args.land.or(section.land);
    let forge = match chosen {
        None | Some(LandMethod::Pr) => {
            detect_forge::detect(&repo, &config.clone().unwrap_or_default(), environment)
        }
        Some(_) => None,
    };
    let proposal = if chosen.is_none() { forge.as_ref() } else { None };
    let land = match proposal {
        Some(forge) if is_interactive => {
            ask_about_pull_requests(&forge.host)?.then_some(LandMethod::Pr)
        }
        _ => args.land,
    };
    if let Some(land) = land {
        set(&file, heading, ("land", land.as_str()))?;
    }
    if land == Some(LandMethod::Pr)
        && let Some(forge) = &forge
        && !forge.is_known
    {
        // Do not add to a config file that has an error.
        config?;
        set(user_file, ConfigSection::Forge(&forge.host), ("kind", forge.kind.name))?;
    }

    let has_written = written.is_some() || land.is_some();
    let mut report = json!({
        "repo": repo.path, "file": file, "check": check, "written": has_written,
        "land": land.or(section.land), "forge": forge.as_ref().map(|forge| forge.kind.name),
    });
    let message = match (&check, written) {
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
        (None, Some(forge)) if !is_interactive => format!(
            "\nThe repository is on {}. To land through pull requests: inspan init --land pr",
            forge.host
        ),
        _ => String::new(),
    };
    cx.out.line(&paint(PLAIN, message + &more));
    if args.shared && has_written {
        cx.out.info(
            "Commit that file, because it is read from the base branch. Then run `inspan trust`.",
        );
    }
    let chosen_check = if args.shared { written.cloned() } else { None };
    report["trial"] =
        json!((!args.no_trial).then(|| run_trial::run(&repo, &dir, chosen_check, cx)));
    cx.out.json_only(&report);
    Ok(Exit::Success)
}

fn write(file: &Path, text: &str, is_shared: bool) -> Result<(), UserError> {
    let dir = file.with_file_name("");
    let is_new = !file.exists();
    fs::create_dir_all(&dir).at("create", &dir)?;
    files::replace(file, text.as_bytes())?;
    if is_shared && is_new {
        fs::set_permissions(file, fs::Permissions::from_mode(0o644)).at("write", file)?;
    }
    Ok(())
}

/// Pull requests mean pushing, so only an explicit yes counts.
fn ask_about_pull_requests(host: &str) -> Result<bool, UserError> {
    printer::prompt(&format!(
        "The repository is on {}. Land work through pull requests? [y/N] ",
        paint(BOLD, host)
    ));
    let mut line = String::new();
    stdin().read_line(&mut line).at("read", "the terminal")?;
    Ok(["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
}

fn ask_for_check(proposal: Option<&str>) -> Result<Option<String>, UserError> {
    printer::prompt(&match proposal {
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
