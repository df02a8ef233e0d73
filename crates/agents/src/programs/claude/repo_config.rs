//! A repository's settings, skills and subagents for Claude Code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::filter_front_matter;
use crate::repo_config::{LeftOutSettings, ProjectFile, RepoAgentSettings};
use crate::shell_quoting::quoted;
use crate::untyped_json::{fields, items, str_of, strings};

/// The second overrides the first.
const SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
/// Settings that neither run anything nor allow anything.
const PLAIN_SETTINGS: [&str; 7] = [
    "attribution",
    "claudeMdExcludes",
    "includeCoAuthoredBy",
    "includeGitInstructions",
    "language",
    "outputStyle",
    "respectGitignore",
];
const PROMPT_DIRECTORIES: [&str; 4] =
    [".claude/agents", ".claude/commands", ".claude/output-styles", ".claude/skills"];
const HOOK_SCRIPTS: &str = ".claude/hooks";
/// The tools whose rules are about paths.
const FILE_TOOLS: [&str; 7] =
    ["Edit", "Glob", "Grep", "MultiEdit", "NotebookEdit", "Read", "Write"];

/// The facts about a run that the settings depend on.
#[derive(Default)]
pub(super) struct SettingsContext {
    pub(super) cwd: PathBuf,
    /// Where [`ProjectConfig::hook_scripts`] will be.
    pub(super) hook_root: PathBuf,
    pub(super) is_confined: bool,
    pub(super) is_read_only: bool,
}

#[derive(Default)]
pub(super) struct ProjectConfig {
    pub(super) settings: Map<String, Value>,
    pub(super) deny: Vec<String>,
    pub(super) ask: Vec<String>,
    pub(super) allow: Vec<String>,
    /// Each event, with one group of hooks for it.
    pub(super) hooks: Vec<(String, Value)>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) servers: Map<String, Value>,
    /// Skills, commands, subagents and output styles.
    pub(super) prompts: Vec<(String, ProjectFile)>,
    pub(super) hook_scripts: Vec<(String, ProjectFile)>,
}

pub(super) fn read(
    project: &RepoAgentSettings,
    context: &SettingsContext,
    left_out: &mut LeftOutSettings,
) -> ProjectConfig {
    let mut config = ProjectConfig::default();
    config
        .servers
        .extend(fields(&trusted(project, ".mcp.json", "mcpServers", "", left_out)).map(owned));
    for path in SETTINGS {
        add_settings(&mut config, project, path, context, left_out);
    }
    let prompts = PROMPT_DIRECTORIES.iter().flat_map(|directory| project.files.under(directory));
    // A hidden directory there can make a plugin, or hold settings of its own.
    for (path, file) in prompts.filter(|(path, _)| !path.contains("/.")) {
        let mut file = file.clone();
        if path.to_lowercase().ends_with(".md") {
            file.text = filter_front_matter::filter(project, path, &file.text, context, left_out);
        }
        config.prompts.push((path.to_owned(), file));
    }
    config
}

fn add_settings(
    config: &mut ProjectConfig,
    project: &RepoAgentSettings,
    path: &str,
    context: &SettingsContext,
    left_out: &mut LeftOutSettings,
) {
    let settings = project.files.json(path);
    if project.files.text(path).is_some() && !settings.is_object() {
        left_out.note_unsupported(format!("{path} (it is not valid JSON)"));
    }
    let rules = |list: &Value| -> Vec<String> {
        strings(list).map(|rule| anchored(rule, &project.worktree, &context.cwd)).collect()
    };
    config.deny.extend(rules(&settings["permissions"]["deny"]));
    config.ask.extend(rules(&settings["permissions"]["ask"]));
    let plain = fields(&settings).filter(|(key, _)| PLAIN_SETTINGS.contains(&key.as_str()));
    config.settings.extend(plain.map(owned));
    for name in strings(&settings["disabledMcpjsonServers"]) {
        config.servers.remove(name);
    }

    let allow = trusted(project, path, "permissions.allow", "", left_out);
    if !context.is_read_only {
        config.allow.extend(rules(&allow));
    }
    for (name, value) in fields(&trusted(project, path, "env", "", left_out)) {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        config.env.insert(name.clone(), value);
    }
    for (name, is_on) in fields(&trusted(project, path, "enabledPlugins", "", left_out)) {
        config.settings.entry("enabledPlugins").or_insert(Value::Null)[name] = is_on.clone();
    }
    let scripts = || project.files.under(HOOK_SCRIPTS);
    let script_texts: Vec<_> = scripts().map(|(path, file)| (path, &file.text)).collect();
    let hooks =
        trusted(project, path, "hooks", &serde_json::json!(script_texts).to_string(), left_out);
    for (event, groups) in fields(&hooks) {
        for mut group in items(groups).cloned() {
            for hook in group.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten() {
                relocate(hook, &project.worktree, &context.hook_root);
            }
            config.hooks.push((event.clone(), group));
        }
        config.hook_scripts =
            scripts().map(|(path, file)| (path.to_owned(), file.clone())).collect();
    }
}

/// A setting's value, or `null` if it is not trusted. `also` is other content that the grant
/// covers.
fn trusted(
    project: &RepoAgentSettings,
    path: &str,
    key: &str,
    also: &str,
    left_out: &mut LeftOutSettings,
) -> Value {
    let settings = project.files.json(path);
    let value = key.split('.').fold(&settings, |value, name| &value[name]);
    let is_set = fields(value).next().is_some() || items(value).next().is_some();
    if is_set && left_out.allows(project, &format!("{path} ({key})"), &format!("{value}{also}")) {
        value.clone()
    } else {
        Value::Null
    }
}

fn owned((key, value): (&String, &Value)) -> (String, Value) {
    (key.clone(), value.clone())
}

/// Makes a rule's path relative to the worktree. Claude Code would resolve `/path` from the
/// settings file, and any other relative path from its working directory.
fn anchored(rule: &str, worktree: &Path, cwd: &Path) -> String {
    let parts = rule.strip_suffix(')').and_then(|rule| rule.split_once('('));
    let Some((tool, pattern)) = parts.filter(|(tool, _)| FILE_TOOLS.contains(tool)) else {
        return rule.to_owned();
    };
    let root = path_pattern(worktree);
    match pattern {
        _ if pattern.starts_with("//") || pattern.starts_with(['~', '!']) => rule.to_owned(),
        _ if pattern.starts_with('/') => format!("{tool}({root}{pattern})"),
        _ if worktree == cwd => rule.to_owned(),
        _ => format!("{tool}({root}/**/{})", pattern.trim_start_matches("./")),
    }
}

/// An absolute path in the syntax of permission rules.
pub(super) fn path_pattern(path: &Path) -> String {
    let mut pattern = "/".to_owned();
    for c in path.to_string_lossy().chars() {
        if "[]*?".contains(c) {
            pattern.push('\\');
        }
        pattern.push(c);
    }
    pattern
}

/// Rewrites a hook as a shell command that runs on the worktree but uses the base's
/// `.claude/hooks`.
fn relocate(hook: &mut Value, worktree: &Path, hook_root: &Path) {
    const PROJECT: &str = "${CLAUDE_PROJECT_DIR}";
    let Some(hook) = hook.as_object_mut().filter(|hook| hook.contains_key("command")) else {
        return;
    };
    let command = match hook.remove("args") {
        Some(args) => {
            let words = [str_of(&hook["command"])].into_iter().chain(strings(&args));
            let expanded = |word: &str| {
                word.split(PROJECT).map(quoted).collect::<Vec<_>>().join("\"$CLAUDE_PROJECT_DIR\"")
            };
            words.map(expanded).collect::<Vec<_>>().join(" ")
        }
        None => str_of(&hook["command"]).replace(&format!("{PROJECT}/"), "$CLAUDE_PROJECT_DIR/"),
    };
    let mut command = format!(" {command}");
    for closing in ["", "\"", "\"'"] {
        let [from, to] = ["CLAUDE_PROJECT_DIR", "INSPAN_HOOK_ROOT"]
            .map(|variable| format!("${variable}{closing}/{HOOK_SCRIPTS}/"));
        command = command.replace(&from, &to);
    }
    for relative in ["", "./"] {
        let from = format!(" {relative}{HOOK_SCRIPTS}/");
        command = command.replace(&from, &format!(" \"$INSPAN_HOOK_ROOT\"/{HOOK_SCRIPTS}/"));
    }
    let [worktree, hook_root] = [worktree, hook_root].map(|path| quoted(&path.to_string_lossy()));
    hook["command"] =
        format!("export CLAUDE_PROJECT_DIR={worktree} INSPAN_HOOK_ROOT={hook_root};{command}")
            .into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rules_path_starts_at_the_worktree() {
        for (rule, cwd, expected) in [
            ("Edit(/src/**)", "/w/a", "Edit(//w/a/src/**)"),
            ("Read(./.env)", "/w/a", "Read(./.env)"),
            ("Read(./.env)", "/w", "Read(//w/a/**/.env)"),
            ("Read(~/x)", "/w", "Read(~/x)"),
            ("Read(//etc/x)", "/w", "Read(//etc/x)"),
            ("Bash(/bin/rm *)", "/w", "Bash(/bin/rm *)"),
        ] {
            assert_eq!(anchored(rule, Path::new("/w/a"), Path::new(cwd)), expected);
        }
    }

    #[test]
    fn a_hook_runs_the_bases_script_however_it_names_it() {
        for mut hook in [
            json!({"command": "\"$CLAUDE_PROJECT_DIR\"/.claude/hooks/a"}),
            json!({"command": "sh \"${CLAUDE_PROJECT_DIR}/.claude/hooks/a\""}),
            json!({"command": "./.claude/hooks/a"}),
            json!({"command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/.claude/hooks/a"]}),
        ] {
            relocate(&mut hook, Path::new("/work"), Path::new("/run"));
            let (_, command) = str_of(&hook["command"]).split_once(';').unwrap();
            assert!(command.contains("$INSPAN_HOOK_ROOT") && hook["args"].is_null(), "{hook}");
        }
    }

    #[test]
    fn a_changed_hook_script_needs_trust_again_and_restrictions_need_none() {
        let hooks = json!({"Stop": [{"hooks": [{"command": ".claude/hooks/a"}]}]});
        let settings = json!({"hooks": hooks, "permissions": {"deny": ["WebFetch"]}}).to_string();
        let with = |script| {
            RepoAgentSettings::with(&[(SETTINGS[0], &settings), (".claude/hooks/a", script)])
        };
        let trusted = crate::needed_grants(with("true").files);
        for (script, hooks) in [("true", 1), ("false", 0)] {
            let project =
                RepoAgentSettings { trusted: trusted.iter().cloned().collect(), ..with(script) };
            let config =
                read(&project, &SettingsContext::default(), &mut LeftOutSettings::default());
            assert_eq!((config.hooks.len(), config.deny), (hooks, vec!["WebFetch".to_owned()]));
        }
    }
}
