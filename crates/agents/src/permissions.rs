//! Permission requests: which of them a mode decides, how the rest are put to a person, and what
//! the agent is told of a refusal.

use std::path::{Component, Path, PathBuf};

use inspan_core::allow::ToolUse;
use inspan_core::{Mode, Request, RunEvent, Verdict, text};
use inspan_protocol::host::Letter;
use serde_json::Value;

use crate::Effect;
use crate::json::{items, word};

pub(crate) const READ_ONLY: &str = "This task is read-only. Report what you found instead.";
pub(crate) const DETAIL_BYTES: usize = 16 << 10;

/// What a tool call would do.
pub(crate) enum Deed<'a> {
    Read(Vec<&'a str>),
    Edit(Vec<&'a str>),
    Other,
}

/// A mode, for agents that ask about everything and leave the rest to inspan.
pub(crate) struct Permissions {
    pub(crate) mode: Mode,
    pub(crate) cwd: PathBuf,
}

impl Permissions {
    /// `None` if a person must decide.
    pub(crate) fn verdict(&self, wish: &ToolUse, deed: &Deed) -> Option<Verdict> {
        let is_inside = |path: &&str| self.inside(path).is_some();
        // git reads this file, and would follow it to another repository's config.
        let is_gits =
            |path: &&str| Path::new(path).components().any(|part| part.as_os_str() == ".git");
        let is_allowed = match deed {
            Deed::Read(paths) => paths.iter().all(is_inside),
            Deed::Edit(paths) => {
                self.mode >= Mode::Edit
                    && !paths.is_empty()
                    && paths.iter().all(|it| is_inside(it) && !is_gits(it))
            }
            Deed::Other => wish.is_delegation(),
        };
        match self.mode {
            _ if is_allowed => Some(Verdict::Allow),
            Mode::Bypass => Some(Verdict::Allow),
            Mode::ReadOnly if !matches!(deed, Deed::Read(_)) => {
                Some(Verdict::Deny { note: Some(READ_ONLY.to_owned()) })
            }
            _ => None,
        }
    }

    /// A path from the workspace, if that is where it leads.
    fn inside<'a>(&self, path: &'a str) -> Option<&'a Path> {
        let relative = Path::new(path).strip_prefix(&self.cwd).unwrap_or(Path::new(path));
        let stays = relative
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        // Some tools expand these.
        (stays && !path.starts_with(['~', '@'])).then_some(relative)
    }

    pub(crate) fn on_files(&self, tool: &str, paths: &[&str]) -> ToolUse {
        let shown = paths
            .iter()
            .map(|path| self.inside(path).unwrap_or(Path::new(path)).display().to_string());
        ToolUse { tool: tool.to_owned(), subject: shown.collect::<Vec<_>>().join(", ") }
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
        Some(READ_ONLY) => READ_ONLY.to_owned(),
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
        let permissions = Permissions { mode: Mode::Edit, cwd: "/work".into() };
        for path in ["a", "./src/a", "/work/src/a"] {
            assert_eq!(
                permissions.verdict(&ToolUse::shell("ls"), &Deed::Edit(vec![path])),
                Some(Verdict::Allow),
                "{path}"
            );
        }
        for path in ["../a", "/work/../a", "/workshop/a", "~/a", ".git", "lib/.git/config"] {
            assert_eq!(
                permissions.verdict(&ToolUse::shell("ls"), &Deed::Edit(vec!["a", path])),
                None,
                "{path}"
            );
        }
        assert_eq!(permissions.verdict(&ToolUse::shell("ls"), &Deed::Edit(Vec::new())), None);
    }
}
