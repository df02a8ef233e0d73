//! The message of a commit that stands for a task's work, and finding one that the hooks accept.

use inspan_core::CommitId;
use inspan_core::landing::LandingObstacle;

use crate::Result;
use crate::landing::build_commits::ResultOrObstacle;
use crate::worktree::Worktree;
use crate::worktree::hooks::HookFailure;

/// The width that git's conventions give a message.
const COLUMNS: usize = 72;
/// How many of the work's own commits have their messages tried.
const OWN_MESSAGES: usize = 3;

/// What a landed commit says.
pub struct CommitMessage {
    pub subject: String,
    /// It may be empty.
    pub body: String,
    pub trailer: String,
}

impl CommitMessage {
    /// With the body as it is, wrapped, and left out.
    fn messages(&self, subject: &str) -> Vec<String> {
        let bodies = [self.body.clone(), textwrap::fill(&self.body, COLUMNS), String::new()];
        let mut messages = Vec::from(bodies.map(|body| self.message(&[subject, &body])));
        messages.dedup();
        messages
    }

    fn message(&self, paragraphs: &[&str]) -> String {
        let all = paragraphs.iter().copied().chain([self.trailer.as_str()]);
        all.filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
    }
}

impl Worktree {
    /// Makes a commit as `git commit` would: through the message hooks, and signed if the config
    /// says so. If they refuse the task's title, the messages of the work's own commits are tried.
    pub(crate) fn commit_with_message(
        &self,
        tree: &CommitId,
        parents: &[&CommitId],
        wording: &CommitMessage,
    ) -> ResultOrObstacle<CommitId> {
        let message = match self.first_accepted(wording.messages(&wording.subject))? {
            Ok(message) => message,
            Err(failure) => match self.first_accepted(self.own_messages(wording)?)? {
                Ok(message) => message,
                Err(_) => return Ok(Err(refused(failure))),
            },
        };
        let commit = self.repo.commit_tree(tree, parents.iter().copied(), message);
        commit.args(self.repo.signing_flag()?).id().map(Ok)
    }

    /// Or else why the last was refused.
    fn first_accepted(
        &self,
        messages: Vec<String>,
    ) -> Result<std::result::Result<Vec<u8>, HookFailure>> {
        let mut result = Err(HookFailure { hook: "commit-msg", output: String::new() });
        for message in messages {
            result = self.run_message_hooks(&message)?;
            if result.is_ok() {
                break;
            }
        }
        Ok(result)
    }

    fn own_messages(&self, wording: &CommitMessage) -> Result<Vec<String>> {
        let range = format!("{}..{}", self.tree.base_commit, self.tree.head);
        let log = self.git("log -z --reverse --first-parent --no-merges --format=%B").arg(range);
        let mut messages = Vec::new();
        for own in log.text()?.split_terminator('\0').take(OWN_MESSAGES) {
            messages.extend(wording.messages(own.lines().next().unwrap_or_default()));
            messages.push(wording.message(&[own.trim_end()]));
        }
        messages.dedup();
        Ok(messages)
    }
}

fn refused(HookFailure { hook, output }: HookFailure) -> LandingObstacle {
    LandingObstacle::Blocked(format!(
        "The {hook} hook refused the landing's message, even with nothing but the title.\n{output}\n\
         Change the title with `inspan edit ID --title TEXT`, or keep the work on its branch with \
         `inspan edit ID --land none`; then retry."
    ))
}
