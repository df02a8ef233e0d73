//! Permission requests: which of them a mode decides, how the rest are put to a person, and what
//! the agent is told of a refusal.

use std::path::{Component, Path, PathBuf};

use inspan_core::allow::ToolUse;
use inspan_core::{Mode, Request, RunEvent, Verdict, text};
use inspan_protocol::host::{CommandRule, Letter, Session};
use serde_json::Value;

use crate::json::{items, word};
use crate::rules::FORBIDDEN;
use crate::{Effect, Resolver};

pub(crate) const READ_ONLY: &str = "This task is read-only. Report what you found instead.";
pub(crate) const UNSHARED_TMP: &str = "Your commands do not see that /tmp. Keep scratch files in the \
    directory that `echo $TMPDIR` prints.";
pub(crate) const READ_INSIDE: &str = "Your file tools reach only the workspace and $TMPDIR. Read anything \
    else with a shell command, such as cat or grep, which runs in the sandbox and needs no permission.";
pub(crate) const DETAIL_BYTES: usize = 16 << 10;

/// An agent may load these from any directory above a file that it touches.
const INSTRUCTION_FILES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md", "GEMINI.md"];

/// What a tool call would do.
pub(crate) enum Deed<'a> {
    Read(Vec<&'a str>),
    Edit(Vec<&'a str>),
    /// Runs a command with the agent's shell tool.
    Run,
    Other,
}

/// What a run may do unasked.
pub(crate) struct Permissions {
    pub(crate) mode: Mode,
    pub(crate) cwd: PathBuf,
    pub(crate) runs_unasked: bool,
    pub(crate) rules: Vec<CommandRule>,
    sandbox_tmp: Option<PathBuf>,
    resolve: Resolver,
}

impl Permissions {
    pub(crate) fn new(session: &Session, cwd: &Path, resolve: Resolver) -> Self {
        let Session { mode, runs_unasked, rules, sandbox_tmp, .. } = session;
        Self {
            mode: *mode,
            cwd: cwd.to_owned(),
            runs_unasked: *runs_unasked,
            rules: rules.clone(),
            sandbox_tmp: sandbox_tmp.clone(),
            resolve,
        }
    }

    /// For agents that ask about everything. `None` if a person must decide.
    pub(crate) fn verdict(&self, wish: &ToolUse, deed: &Deed) -> Option<Verdict> {
        let is_inside = |path: &&str| {
            (self.inside(path).is_some() || self.is_scratch(path))
                && self.has_own_instructions(path)
        };
        // git reads this file, and would follow it to another repository's config.
        let is_gits = |path: &&str| {
            let spellings = [PathBuf::from(path), self.inside(path).unwrap_or_default()];
            spellings.iter().flatten().any(|part| part == ".git")
        };
        let is_allowed = match deed {
            Deed::Read(paths) => paths.iter().all(is_inside),
            Deed::Edit(paths) => {
                self.mode >= Mode::Edit
                    && !paths.is_empty()
                    && paths.iter().all(|path| is_inside(path) && !is_gits(path))
            }
            Deed::Run => self.runs_unasked || wish.is_delegation(),
            Deed::Other => wish.is_delegation(),
        };
        match self.mode {
            _ if is_allowed => Some(Verdict::Allow),
            Mode::Bypass => Some(Verdict::Allow),
            Mode::ReadOnly if !matches!(deed, Deed::Read(_)) => {
                Some(Verdict::Deny { note: Some(READ_ONLY.to_owned()) })
            }
            _ => match deed {
                Deed::Read(paths) | Deed::Edit(paths)
                    if paths.iter().any(|path| self.is_in_unshared_tmp(path)) =>
                {
                    Some(Verdict::Deny { note: Some(UNSHARED_TMP.to_owned()) })
                }
                Deed::Read(_) if self.runs_unasked => {
                    Some(Verdict::Deny { note: Some(READ_INSIDE.to_owned()) })
                }
                _ => None,
            },
        }
    }

    /// Whether a path is of a scratch file that a confined command would not find. Asking a person
    /// about it would be no help.
    pub(crate) fn is_in_unshared_tmp(&self, path: &str) -> bool {
        self.sandbox_tmp.is_some() && Path::new(path).parent() == Some(Path::new("/tmp"))
    }

    fn is_scratch(&self, path: &str) -> bool {
        let both = self.destination(path).zip(self.sandbox_tmp.as_deref());
        both.is_some_and(|(path, tmp)| path.starts_with((self.resolve)(tmp)))
    }

    /// Where a path leads. `None` for one that tools read in different ways: some expand `~` and
    /// `@`, and some take out `..` before they follow links.
    fn destination(&self, path: &str) -> Option<PathBuf> {
        let climbs = Path::new(path).components().any(|part| part == Component::ParentDir);
        (!climbs && !path.starts_with(['~', '@'])).then(|| (self.resolve)(&self.cwd.join(path)))
    }

    /// A path from the workspace, if that is where it leads.
    fn inside(&self, path: &str) -> Option<PathBuf> {
        Some(self.destination(path)?.strip_prefix((self.resolve)(&self.cwd)).ok()?.to_owned())
    }

    /// Whether no instruction file above a path is a link out of the workspace.
    fn has_own_instructions(&self, path: &str) -> bool {
        let spellings = [self.cwd.join(path), self.destination(path).unwrap_or_default()];
        let above = spellings.iter().flat_map(|path| path.ancestors());
        let mut files = above
            .filter(|directory| directory.starts_with(&self.cwd))
            .flat_map(|directory| INSTRUCTION_FILES.map(|name| directory.join(name)));
        files.all(|file| self.inside(&file.to_string_lossy()).is_some())
    }

    /// Each path is shown as where it leads, so that neither a person nor a pattern is misled.
    pub(crate) fn on_files(&self, tool: &str, paths: &[&str]) -> ToolUse {
        let mut shown: Vec<String> = paths
            .iter()
            .map(|path| self.inside(path).or_else(|| self.destination(path)).unwrap_or(path.into()))
            .map(
                |path| {
                    if path.as_os_str().is_empty() {
                        ".".into()
                    } else {
                        path.display().to_string()
                    }
                },
            )
            .collect();
        shown.dedup();
        ToolUse { tool: tool.to_owned(), subject: shown.join(", ") }
    }
}

#[cfg(test)]
impl Permissions {
    /// In `/work`, where `link` and `docs/AGENTS.md` are symlinks to `/secret`.
    pub(crate) fn for_tests(session: &Session) -> Self {
        Self::new(session, Path::new("/work"), |path| {
            let mut links = ["/work/link", "/work/docs/AGENTS.md"].into_iter();
            let rest = links.find_map(|link| path.strip_prefix(link).ok());
            rest.map_or(path.to_owned(), |rest| Path::new("/secret").join(rest))
                .components()
                .collect()
        })
    }
}

pub(crate) fn permission(wish: ToolUse, detail: &str) -> Request {
    let detail = Some(text::head(detail, DETAIL_BYTES)).filter(|detail| !detail.is_empty());
    Request::Permission { wish, detail }
}

pub(crate) fn ask(request: &str, wish: ToolUse, detail: &str) -> Effect {
    Effect::Event(RunEvent::Asked { request: request.to_owned(), about: permission(wish, detail) })
}

pub(crate) fn settled(request: impl Into<String>) -> Effect {
    Effect::Event(RunEvent::Settled { request: request.into() })
}

/// An edit, as a diff shows it.
pub(crate) fn edit(old: &str, new: &str) -> String {
    let lines = old
        .lines()
        .map(|line| format!("-{line}"))
        .chain(new.lines().map(|line| format!("+{line}")));
    lines.collect::<Vec<_>>().join("\n")
}

/// The same, of a list in which each edit has an `oldText` and a `newText`.
pub(crate) fn edits(list: &Value) -> String {
    let all = items(list).map(|it| edit(word(&it["oldText"]), word(&it["newText"])));
    all.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n")
}

/// What the agent is told of a refusal.
pub(crate) fn refusal(note: Option<&str>) -> String {
    match note {
        Some(note @ (READ_ONLY | FORBIDDEN | UNSHARED_TMP | READ_INSIDE)) => note.to_owned(),
        Some(note) => format!("The person denied this: {note}"),
        None => "The person denied this.".to_owned(),
    }
}

/// For an agent whose protocol has no room for a refusal's reason, which follows as a message.
pub(crate) fn reason(request: &str, note: &str) -> Letter {
    Letter { id: format!("note-{request}"), text: refusal(Some(note)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_several_edits_starts_on_a_line_of_its_own() {
        let list = serde_json::json!([{"oldText": "a", "newText": "b"}, {}, {"oldText": "c"}]);
        assert_eq!(edits(&list), "-a\n+b\n-c");
    }

    #[test]
    fn edit_mode_allows_only_edits_that_stay_in_the_workspace() {
        let permissions = Permissions::for_tests(&Session::new(Mode::Edit));
        for path in ["a", "./src/a", "/work/src/a"] {
            assert_eq!(
                permissions.verdict(&ToolUse::shell("ls"), &Deed::Edit(vec![path])),
                Some(Verdict::Allow),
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
            "docs/a",
        ] {
            assert_eq!(
                permissions.verdict(&ToolUse::shell("ls"), &Deed::Edit(vec!["a", path])),
                None,
                "{path}"
            );
        }
        assert_eq!(permissions.verdict(&ToolUse::shell("ls"), &Deed::Edit(Vec::new())), None);
    }
}
