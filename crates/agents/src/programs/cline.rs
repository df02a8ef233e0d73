//! Cline. It is set to ask about everything, and inspan answers according to the mode.

use agent_client_protocol_schema::ToolKind;
use inspan_core::agent::{Mode, ProgramCapabilities, UsageReporting};
use inspan_core::text;
use inspan_protocol::host::LaunchRequest;
use serde_json::Value;

use crate::adapter::acp_dialect::{AcpDialect, ToolCallInput};
use crate::launch_inputs::{AgentLaunchInputs, push_words};
use crate::permission_flags::{Flag, KnownFlags, PermissionFlag};
use crate::program_description::{ProgramDescription, TestedRelease};
use crate::repo_config::{LeftOutSettings, StartupFiles};
use crate::untyped_json::fields;

pub(super) const PROGRAM: ProgramDescription = ProgramDescription {
    info: ProgramCapabilities {
        name: "cline",
        reports: UsageReporting::Nothing,
        ..ProgramDescription::DEFAULT.info
    },
    title: "Cline",
    tested: Some(TestedRelease { npm_package: "cline", version: "3.0.76" }),
    flags: KnownFlags {
        harmless: "acp compaction retries thinking v verbose",
        permission: permission_flag,
        ..KnownFlags::DEFAULT
    },
    prepare,
    dialect: AcpDialect { read_input, ..AcpDialect::USUAL },
    startup: StartupFiles {
        instructions: &["AGENTS.md", ".clinerules", ".cline"],
        plugin_directories: &[".cline/hooks", ".cline/plugins", ".clinerules/hooks"],
        ..StartupFiles::NOTHING
    },
    ..ProgramDescription::DEFAULT
};

/// It ignores `--model` here, so the model is left for the protocol to set.
fn prepare(run: &mut AgentLaunchInputs, launch: &mut LaunchRequest, _: &mut LeftOutSettings) {
    launch.argv.retain(|word| word != "--acp");
    push_words(&mut launch.argv, "--acp --auto-approve false");
    // Otherwise it hands its sessions to a daemon that all its copies share.
    launch.environment.set("CLINE_SESSION_BACKEND_MODE", "local");
    launch.environment.set("CLINE_NO_AUTO_UPDATE", "1");
    run.session.system_prompt = run.system_prompt();
    if let Some(sandbox) = run.sandbox {
        run.redirect_bash(launch, &sandbox);
    }
}

fn permission_flag(flag: &Flag) -> Option<PermissionFlag> {
    match flag.name.as_str() {
        "y" => Some(PermissionFlag::switch(Some(Mode::Bypass))),
        "autoapprove" => {
            Some(PermissionFlag::with_value((flag.value == "true").then_some(Mode::Bypass)))
        }
        _ => None,
    }
}

/// Its tools accept many forms of input besides the one that they describe, and one of those runs a
/// program with no shell. Only the described form is read. Its subagents ask about nothing.
fn read_input(kind: ToolKind, input: &Value) -> Option<ToolCallInput<'_>> {
    let only = |key: &str| input.as_object().filter(|fields| fields.len() == 1)?.get(key);
    let read = match kind {
        ToolKind::Execute => only("commands").and_then(commands).map(ToolCallInput::Command),
        ToolKind::Read => only("files").and_then(files).map(ToolCallInput::Read),
        ToolKind::Search if input.get("queries").is_some() => Some(ToolCallInput::Read(vec!["."])),
        ToolKind::Edit => {
            input["path"].as_str().and_then(plain_path).map(|path| ToolCallInput::Edit(vec![path]))
        }
        ToolKind::Other if let Some(patch) = only("input") => {
            patched_files(patch).map(ToolCallInput::Edit)
        }
        ToolKind::Think => None,
        ToolKind::Other if input.get("task").is_some() => None,
        _ => return None,
    };
    Some(read.unwrap_or(ToolCallInput::Opaque))
}

/// Each has a shell of its own. Shown as subshells, they cannot pass for one allowed command.
fn commands(list: &Value) -> Option<String> {
    let all: Vec<&str> = list.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?;
    Some(match all[..] {
        [one] => one.to_owned(),
        _ => text::join(all.iter().map(|command| format!("({command})")), "\n"),
    })
}

fn files(list: &Value) -> Option<Vec<&str>> {
    let is_described =
        |(key, _): (&String, _)| ["path", "start_line", "end_line"].contains(&key.as_str());
    let described =
        list.as_array()?.iter().map(|file| fields(file).all(is_described).then_some(file));
    described.map(|file| plain_path(file?["path"].as_str()?)).collect()
}

/// With OpenAI's models it edits through `apply_patch`. Every line that could name a file counts.
fn patched_files(patch: &Value) -> Option<Vec<&str>> {
    let lines = patch.as_str()?.split(['\n', '\r']);
    let headings = lines.filter_map(|line| line.trim_start().strip_prefix("***")?.split_once(": "));
    let paths: Vec<&str> = headings.map(|(_, path)| plain_path(path)).collect::<Option<_>>()?;
    (!paths.is_empty()).then_some(paths)
}

/// Cline trims a path, and could then reach another file than the one that was checked.
fn plain_path(path: &str) -> Option<&str> {
    (path.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') == path).then_some(path)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_file_of_a_patch_is_checked_and_a_disguised_one_is_refused() {
        let patch = json!("*** Begin Patch\r\n*** Update File: a\r\n*** Move to: /b\n+*** x: y");
        assert_eq!(patched_files(&patch).unwrap(), ["a", "/b"]);
        assert_eq!(patched_files(&json!("*** Add File: \u{feff}/b")), None);
        assert_eq!(files(&json!([{"path": "a", "file_path": "/b"}])), None);
    }
}
