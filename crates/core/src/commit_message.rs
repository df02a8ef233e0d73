//! The message that an agent or a person writes for a task's commit.

use serde::{Deserialize, Serialize};

use crate::text;

const MESSAGE_BYTES: usize = 4 << 10;
const OPENING_FENCE: &str = "```commit";
/// Only inspan writes this trailer, because it finds landings by it.
pub const TASK_TRAILER: &str = "Inspan-Task:";

pub(crate) const ASK_FOR_MESSAGE: &str = "When you have changed files, end your last message with a \
    commit message for all of the task's work so far, in a fenced block whose language is `commit`. \
    Say what changed and why, in the style of this repository's recent commits (see `git log`).";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitText {
    pub subject: String,
    pub body: String,
    pub author: MessageAuthor,
}

/// Where a message comes from. One from a later source replaces one from an earlier source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageAuthor {
    AgentsCommits,
    /// A person has sent the work back since, so it holds only until the work changes.
    AgentBeforeReview,
    Agent,
    Person,
}

impl CommitText {
    /// `None` if it is blank.
    pub fn read(message: &str, author: MessageAuthor) -> Option<Self> {
        let message = text::printable(&message.replace("\r\n", "\n"));
        let is_trailer = |line: &&str| {
            line.trim_start().to_ascii_lowercase().starts_with(&TASK_TRAILER.to_ascii_lowercase())
        };
        let lines: Vec<&str> = message.trim().lines().filter(|line| !is_trailer(line)).collect();
        let (subject, rest) = lines.split_first()?;
        let mut body = rest.join("\n").trim_matches('\n').trim_end().to_owned();
        if author != MessageAuthor::Person {
            body = text::head(&body, MESSAGE_BYTES);
        }
        Some(Self { subject: text::non_empty(text::subject(subject))?, body, author })
    }

    /// Takes the last `commit` block out of an agent's reply.
    pub(crate) fn split_from(reply: &str) -> (String, Option<Self>) {
        let lines: Vec<&str> = reply.lines().collect();
        let block = lines.iter().rposition(|line| line.trim() == OPENING_FENCE).and_then(|start| {
            let length = lines[start..].iter().position(|line| line.trim() == "```")?;
            Some((start, start + length))
        });
        let Some((start, end)) = block else { return (reply.to_owned(), None) };
        let rest = [&lines[..start], &lines[end + 1..]].concat().join("\n");
        (
            rest.trim().to_owned(),
            Self::read(&lines[start + 1..end].join("\n"), MessageAuthor::Agent),
        )
    }

    pub fn whole(&self) -> String {
        text::join([&self.subject, &self.body], "\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_commit_block_is_the_message_and_cannot_forge_the_trailer() {
        let reply = "Done.\n```commit\nold\n```\n```commit\r\nfix: dates\r\n\r\nThey were off.\ninspan-task: 3\n```\nBye.";
        let (rest, message) = CommitText::split_from(reply);
        assert_eq!(message.unwrap().whole(), "fix: dates\n\nThey were off.");
        assert!(rest.starts_with("Done.") && rest.ends_with("```\nBye."), "{rest}");
        for reply in [ASK_FOR_MESSAGE, "```commit\nnever closed", "```commit\n \n```"] {
            assert_eq!(CommitText::split_from(reply).1, None, "{reply}");
        }
    }
}
