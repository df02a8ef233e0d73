//! `completions` and `man`, which are generated from the definition of the command line.

use std::path::Path;

use clap::CommandFactory;
use inspan_sys::IoContext;
use serde_json::json;

use crate::args::Args;
use crate::printer::{PLAIN, Printer, paint};
use crate::{Exit, ExitResult};

pub(crate) fn completions(shell: clap_complete::Shell, out: Printer) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "inspan", &mut script);
    let script = String::from_utf8_lossy(&script);
    out.data(&json!({"script": script}), |_| script.trim_end().to_owned());
    Exit::Success
}

pub(crate) fn man(dir: &Path, out: Printer) -> ExitResult {
    let written =
        std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(Args::command(), dir));
    written.at("write in", dir)?;
    let page = dir.join("inspan.1");
    out.data(&json!({"path": page}), |_| paint(PLAIN, page.display()));
    Ok(Exit::Success)
}

#[cfg(test)]
mod tests {
    use clap::{Arg, Command};

    use super::*;

    const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");

    fn item(arg: &Arg) -> String {
        let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let mut help = arg.get_help().map(|help| format!(": {help}")).unwrap_or_default();
        let values =
            Vec::from_iter(arg.get_possible_values().iter().map(|value| value.get_name().into()));
        let defaults =
            Vec::from_iter(arg.get_default_values().iter().map(|value| value.to_string_lossy()));
        for (label, names) in [
            ("one of", values),
            ("default", defaults.into_iter().map(String::from).collect::<Vec<_>>()),
        ] {
            if arg.get_action().takes_values() && !names.is_empty() {
                help += &format!(" [{label}: {}]", names.join(", "));
            }
        }
        format!("- `{short}{arg}`{help}\n")
    }

    /// The sections for a command and its subcommands. `add_flags` collects the flags of `add`,
    /// which later commands list only by name.
    fn sections(command: &mut Command, add_flags: &mut Vec<String>) -> String {
        let usage = command.render_usage().to_string();
        let usage = usage.replace("Usage: ", "").replace(" [OPTIONS]", "");
        let usage = Vec::from_iter(usage.lines().map(str::trim)).join("` or `");
        let about = command.get_long_about().or(command.get_about()).cloned().unwrap_or_default();
        let is_shown = |arg: &&Arg| {
            let is_everywhere = ["help", "json"].contains(&arg.get_id().as_str());
            !arg.is_hide_set() && (command.get_name() == "inspan" || !is_everywhere)
        };
        let (shared, own): (Vec<_>, Vec<_>) = (command.get_arguments().filter(is_shown))
            .partition(|arg| arg.get_long().is_some() && add_flags.contains(&item(arg)));
        let mut items: Vec<String> = own.into_iter().map(item).collect();
        if command.get_name() == "add" && add_flags.is_empty() {
            add_flags.clone_from(&items);
        }
        let shared = Vec::from_iter(shared.iter().filter_map(|arg| arg.get_long()));
        if !shared.is_empty() {
            items.push(format!("- As for `add`: `--{}`\n", shared.join(" --")));
        }
        let after = command.get_after_help().map(|help| format!("```text\n{help}\n```\n"));
        let parts = [
            format!("## `{usage}`\n"),
            format!("{about}.\n"),
            items.concat(),
            after.unwrap_or_default(),
        ];
        let own: String =
            parts.iter().filter(|part| !part.is_empty()).flat_map(|part| ["\n", part]).collect();
        let below = command.get_subcommands_mut().filter(|sub| sub.get_name() != "help");
        own + &below.map(|sub| sections(sub, add_flags)).collect::<String>()
    }

    #[test]
    fn the_command_reference_is_current() {
        let mut command = Args::command();
        command.build();
        let page = "# Commands\n\nThis page is generated from `inspan help`.\n".to_owned()
            + &sections(&mut command, &mut Vec::new());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(PAGE, &page).unwrap();
        }
        let is_current = std::fs::read_to_string(PAGE).is_ok_and(|committed| committed == page);
        assert!(is_current, "run: UPDATE_DOCS=1 cargo test --workspace current");
    }
}
