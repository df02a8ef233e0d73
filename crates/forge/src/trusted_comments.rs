//! Whose comments reach the agent, and whose reviews hold a merge, on every forge.

use std::collections::BTreeMap;

use inspan_core::forge::{FailedCheckOrComment, PullRequestSnapshot};
use inspan_core::text;

use crate::error::Result;
use crate::forge::TrackedPull;

const MAX_TEXT_BYTES: usize = 8 << 10;
/// The rest come with the next reading.
const MAX_COMMENTS: usize = 50;

pub(crate) struct PullComment<'a> {
    pub(crate) id: String,
    pub(crate) author: &'a str,
    pub(crate) body: &'a str,
    pub(crate) path: Option<&'a str>,
    pub(crate) line: Option<u64>,
}

impl PullComment<'_> {
    /// Who wrote it, and on which line of which file.
    fn source(&self) -> String {
        let location = match (self.path, self.line) {
            (Some(path), Some(line @ 1..)) => format!(", on {path}:{line}"),
            (Some(path), _) => format!(", on {path}"),
            (None, _) => String::new(),
        };
        text::head(&text::one_line(&format!("{}{location}", self.author)), 300)
    }
}

/// Fills in the new comments of `observed`, and holds it if one of `objectors`, who have requested
/// changes, may write. `can_write` is asked once about each person, and gives `None` if the forge
/// does not show that.
pub(crate) fn record<'a>(
    known: TrackedPull,
    objectors: impl Iterator<Item = &'a str>,
    remarks: impl Iterator<Item = PullComment<'a>>,
    observed: &mut PullRequestSnapshot,
    can_write: impl Fn(&str) -> Result<Option<bool>>,
) -> Result<()> {
    let mut answers = BTreeMap::new();
    let mut access = |login: &'a str| -> Result<Option<bool>> {
        if known.is_review_bot(login) {
            return Ok(Some(true));
        }
        if !answers.contains_key(login) {
            answers.insert(login, can_write(login)?);
        }
        Ok(answers[login])
    };
    for login in objectors {
        // Anyone who may have write access holds the merge, even if their comments are left out.
        if access(login)? != Some(false) {
            let login = text::subject(login);
            observed.hold.get_or_insert(format!("has a request for changes from {login}"));
        }
    }
    for remark in remarks {
        if observed.comments.len() == MAX_COMMENTS {
            break;
        }
        let body = remark.body.trim();
        let is_new = !body.is_empty() && !known.pull.handled.contains(&remark.id);
        if is_new && access(remark.author)? == Some(true) {
            let text = text::head(body, MAX_TEXT_BYTES);
            observed.comments.push(FailedCheckOrComment {
                source: remark.source(),
                id: remark.id,
                text,
            });
        }
    }
    Ok(())
}
