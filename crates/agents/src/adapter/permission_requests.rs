//! Permission requests: which ones the mode decides, how the rest are shown to a person, and what
//! the agent is told when one is denied.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use inspan_core::agent::Mode;
use inspan_core::allow_rules::ToolUse;
use inspan_core::run::{AgentRequest, RequestAnswer, RunEvent};
use inspan_core::text;
use inspan_protocol::host::{AgentSessionSettings, CommandRule, UserMessage};
use similar::TextDiff;

use super::command_rule_check::FORBIDDEN;
use super::{HostEffect, SymlinkResolver};

pub(crate) const READ_ONLY: &str = "This task is read-only. Report what you found instead.";
pub(crate) const UNSHARED_TMP: &str = "Your commands do not see that /tmp. Keep scratch files in the \
    directory that `echo $TMPDIR` prints.";
pub(crate) const READ_INSIDE: &str = "Your file tools reach only the workspace and $TMPDIR. Read anything \
    else with a shell command, such as cat or grep, which runs in the sandbox and needs no permission.";
const OPAQUE: &str = "inspan cannot check that call. Start no subagent, give each command as one \
    string, and name each file by its path.";
pub(crate) const DETAIL_BYTES: usize = 16 << 10;

/// What a tool call would do.
pub(crate) enum ToolAccess<'a> {
    Read(Vec<&'a str>),
    Edit(Vec<&'a str>),
    /// Runs a command with the agent's shell tool.
    Run,
    /// Could do anything, outside the sandbox and without asking again.
    Opaque,
    Other,
}

/// What a run may do without asking.
pub(crate) struct PermissionPolicy {
    pub(crate) mode: Mode,
    pub(crate) cwd: PathBuf,
    pub(crate) runs_unasked: bool,
    pub(crate) rules: Vec<CommandRule>,
    pub(crate) sandbox_tmp: Option<PathBuf>,
    /// The names of files that an agent may load from any directory above a file that it touches.
    instruction_files: BTreeSet<&'static str>,
    resolve: SymlinkResolver,
}

impl PermissionPolicy {
    pub(crate) fn new(
        session: &AgentSessionSettings,
        cwd: &Path,
        instruction_files: BTreeSet<&'static str>,
        resolve: SymlinkResolver,
    ) -> Self {
        let AgentSessionSettings { mode, runs_unasked, rules, sandbox_tmp, .. } = session;
        Self {
            mode: *mode,
            cwd: cwd.to_owned(),
            runs_unasked: *runs_unasked,
            rules: rules.clone(),
            sandbox_tmp: sandbox_tmp.clone(),
            instruction_files,
            resolve,
        }
    }

    /// Decides a tool call by the mode, for agents that ask about everything. `None` if a person
    /// must decide.
    pub(crate) fn verdict(&self, call: &ToolUse, access: &ToolAccess) -> Option<RequestAnswer> {
        let is_inside = |path: &&str| {
            self.starts_inside(path)
                && (self.inside(path).is_some() || self.is_scratch(path))
                && self.has_own_instructions(path)
        };
        // An edited `.git` could point git at another repository's config.
        let is_in_dot_git = |path: &&str| {
            let spellings = [PathBuf::from(path), self.inside(path).unwrap_or_default()];
            spellings.iter().flatten().any(|part| part == ".git")
        };
        let is_allowed = match access {
            ToolAccess::Read(paths) => paths.iter().all(is_inside),
            ToolAccess::Edit(paths) => {
                self.mode >= Mode::Edit
                    && !paths.is_empty()
                    && paths.iter().all(|path| is_inside(path) && !is_in_dot_git(path))
            }
            ToolAccess::Run => self.runs_unasked || call.is_delegation(),
            ToolAccess::Other => call.is_delegation(),
            ToolAccess::Opaque => false,
        };
        let deny = |note: &str| Some(RequestAnswer::Deny { note: Some(note.to_owned()) });
        let is_unlimited = self.mode == Mode::Bypass && self.sandbox_tmp.is_none();
        if matches!(access, ToolAccess::Opaque) && !is_unlimited {
            return deny(OPAQUE);
        }
        if is_allowed || self.mode == Mode::Bypass {
            return Some(RequestAnswer::Allow);
        }
        if self.mode == Mode::ReadOnly && !matches!(access, ToolAccess::Read(_)) {
            return deny(READ_ONLY);
        }
        match access {
            ToolAccess::Read(paths) | ToolAccess::Edit(paths)
                if paths.iter().any(|path| self.is_in_unshared_tmp(path)) =>
            {
                deny(UNSHARED_TMP)
            }
            ToolAccess::Read(_) if self.runs_unasked => deny(READ_INSIDE),
            _ => None,
        }
    }

    /// Whether a path is directly in the real `/tmp`, which confined commands cannot see. Asking a
    /// person about it would not help.
    pub(crate) fn is_in_unshared_tmp(&self, path: &str) -> bool {
        self.sandbox_tmp.is_some() && Path::new(path).parent() == Some(Path::new("/tmp"))
    }

    /// False for a path that is inside only by a symlink elsewhere, which a command might change.
    fn starts_inside(&self, path: &str) -> bool {
        let path = self.cwd.join(path);
        let mut dirs = std::iter::once(&self.cwd).chain(&self.sandbox_tmp);
        dirs.any(|dir| path.starts_with(dir) || path.starts_with((self.resolve)(dir)))
    }

    fn is_scratch(&self, path: &str) -> bool {
        let both = self.destination(path).zip(self.sandbox_tmp.as_deref());
        both.is_some_and(|(path, tmp)| path.starts_with((self.resolve)(tmp)))
    }

    /// Resolves a path. `None` if tools disagree on what it means: some expand `~` and `@`, and
    /// some remove `..` before they follow links.
    fn destination(&self, path: &str) -> Option<PathBuf> {
        let has_parent_dir = Path::new(path).components().any(|part| part == Component::ParentDir);
        (!has_parent_dir && !path.starts_with(['~', '@']))
            .then(|| (self.resolve)(&self.cwd.join(path)))
    }

    /// The path relative to the workspace, if it resolves to somewhere inside.
    fn inside(&self, path: &str) -> Option<PathBuf> {
        Some(self.destination(path)?.strip_prefix((self.resolve)(&self.cwd)).ok()?.to_owned())
    }

    /// False if an instruction file in a directory above `path` links out of the workspace.
    fn has_own_instructions(&self, path: &str) -> bool {
        let spellings = [self.cwd.join(path), self.destination(path).unwrap_or_default()];
        let above = spellings.iter().flat_map(|path| path.ancestors());
        let mut files = above
            .filter(|directory| directory.starts_with(&self.cwd))
            .flat_map(|directory| self.instruction_files.iter().map(|name| directory.join(name)));
        files.all(|file| self.inside(&file.to_string_lossy()).is_some())
    }

    /// Paths are shown resolved, so that a symlink misleads neither a person nor an allow pattern.
    pub(crate) fn file_tool_use(&self, tool: &str, paths: &[&str]) -> ToolUse {
        let show = |path: &&str| {
            let path = self.inside(path).or_else(|| self.destination(path)).unwrap_or(path.into());
            if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
        };
        let mut shown: Vec<String> = paths.iter().map(show).collect();
        shown.dedup();
        ToolUse { tool: tool.to_owned(), subject: shown.join(", ") }
    }
}

#[cfg(test)]
impl PermissionPolicy {
    /// In `/work`, where `link` and `docs/AGENTS.md` are symlinks to `/secret`. `/cache` is one to `/work`.
    pub(crate) fn for_tests(session: &AgentSessionSettings) -> Self {
        Self::new(session, Path::new("/work"), ["AGENTS.md"].into(), |path| {
            if let Ok(rest) = path.strip_prefix("/cache") {
                return Path::new("/work").join(rest);
            }
            let mut links = ["/work/link", "/work/docs/AGENTS.md"].into_iter();
            let rest = links.find_map(|link| path.strip_prefix(link).ok());
            rest.map_or(path.to_owned(), |rest| Path::new("/secret").join(rest))
                .components()
                .collect()
        })
    }
}

pub(crate) fn permission(call: ToolUse, detail: &str) -> AgentRequest {
    let detail = Some(text::head(detail, DETAIL_BYTES)).filter(|detail| !detail.is_empty());
    AgentRequest::Permission { tool_use: call, detail }
}

pub(crate) fn ask(request: &str, call: ToolUse, detail: &str) -> HostEffect {
    HostEffect::Event(RunEvent::Asked {
        request: request.to_owned(),
        about: permission(call, detail),
    })
}

pub(crate) fn resolved(request: impl Into<String>) -> HostEffect {
    HostEffect::Event(RunEvent::Settled { request: request.into() })
}

const DIFF_CONTEXT: usize = 3;
/// After this long, a larger diff will do.
const DIFF_TIME: Duration = Duration::from_millis(200);

/// An edit, as a diff shows it.
pub(crate) fn edit(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_terminator('\n')));
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let hunks = diff.grouped_ops(DIFF_CONTEXT).into_iter().map(|hunk| {
        let changes = hunk.iter().flat_map(|op| diff.iter_changes(op));
        text::join(changes.map(|change| format!("{}{}", change.tag(), change.value())), "\n")
    });
    text::join(hunks, "\n@@\n")
}

/// Several edits as one diff. Each has its old text and its new.
pub(crate) fn edits<'a>(list: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let diffs = list.into_iter().map(|(old, new)| edit(old, new));
    diffs.filter(|diff| !diff.is_empty()).collect::<Vec<_>>().join("\n")
}

/// What the agent is told when a request is denied.
pub(crate) fn user_error(note: Option<&str>) -> String {
    match note {
        Some(note @ (READ_ONLY | FORBIDDEN | UNSHARED_TMP | READ_INSIDE | OPAQUE)) => {
            note.to_owned()
        }
        Some(note) => format!("The person denied this: {note}"),
        None => "The person denied this.".to_owned(),
    }
}

/// The reason for a denial as a separate message, for protocols with no field for it.
pub(crate) fn reason(request: &str, note: &str) -> UserMessage {
    UserMessage { id: format!("note-{request}"), text: user_error(Some(note)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_several_edits_starts_on_a_line_of_its_own() {
        assert_eq!(edits([("a", "b"), ("", ""), ("c", "")]), "-a\n+b\n-c");
    }

    #[test]
    fn lines_that_an_edit_keeps_are_not_shown_as_changed() {
        assert_eq!(edit("keep\nold\n", "keep\nnew\n"), " keep\n-old\n+new");
    }

    #[test]
    fn edit_mode_allows_only_edits_that_stay_in_the_workspace() {
        let permissions = PermissionPolicy::for_tests(&AgentSessionSettings::new(Mode::Edit));
        for path in ["a", "./src/a", "/work/src/a"] {
            assert_eq!(
                permissions.verdict(&ToolUse::shell("ls"), &ToolAccess::Edit(vec![path])),
                Some(RequestAnswer::Allow),
                "{path}"
            );
        }
        for path in [
            "../a",
            "/work/../a",
            "/workshop/a",
            "~/a",
            ".git",
            "lib/.git/config",
            "link/a",
            "/cache/a",
            "docs/a",
        ] {
            assert_eq!(
                permissions.verdict(&ToolUse::shell("ls"), &ToolAccess::Edit(vec!["a", path])),
                None,
                "{path}"
            );
        }
        assert_eq!(permissions.verdict(&ToolUse::shell("ls"), &ToolAccess::Edit(Vec::new())), None);
    }
}
