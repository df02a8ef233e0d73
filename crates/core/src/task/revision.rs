//! A task's current revision, and the message that its work lands with.

use super::Task;
use crate::commit_message::{CommitText, MessageAuthor};
use crate::text;
use crate::turn_revisions::{HeadAndBaseCommits, LastRejectedRevision};

/// The most of a prompt that goes into a commit's message.
const PROMPT_BYTES: usize = 2 << 10;

impl Task {
    pub fn revision(&self) -> HeadAndBaseCommits {
        HeadAndBaseCommits { heads: self.heads(), bases: self.base_commits() }
    }

    /// Records that a person has read the work as it is, and wants more.
    pub(crate) fn record_review(&mut self) {
        if let Some(CommitText { author: author @ MessageAuthor::Agent, .. }) =
            &mut self.history.message
        {
            *author = MessageAuthor::AgentBeforeReview;
        }
        self.history.last_review =
            Some(LastRejectedRevision { revision: self.revision(), heads: self.heads() });
    }

    /// A person's message is used as it is. An agent's gives way to a title that was set explicitly.
    /// With neither, the title and the prompt are the message.
    pub fn commit_text(&self) -> CommitText {
        let title = text::subject(&self.spec.title);
        let has_own_title = self.spec.title != text::title_of(&self.spec.prompt);
        match self.history.message.clone() {
            Some(message) if message.author == MessageAuthor::Person || !has_own_title => message,
            Some(message) if message.subject == title => message,
            Some(message) => CommitText { subject: title, body: message.whole(), ..message },
            None => {
                let prompt = text::printable(self.spec.prompt.trim());
                let (first, rest) = prompt.split_once('\n').unwrap_or((&prompt, ""));
                let details = if text::one_line(first).ends_with(&title) { rest } else { &prompt };
                let body = text::head(details.trim(), PROMPT_BYTES);
                CommitText { subject: title, body, author: MessageAuthor::Person }
            }
        }
    }
}
