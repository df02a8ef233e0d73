//! The tools that are only offered inside a run.

use inspan_core::UserError;
use inspan_core::delegation::{AgentQuestion, NoteEdit, NotesOwner};
use inspan_protocol::api::Action;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Tool, ToolResult, parsed};
use crate::client::Client;
use crate::commands::in_run_actions::perform;
use crate::commands::notes;

/// Send your parent task a message before you finish. It gets your final reply anyway.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReportToParent {
    text: String,
    /// Interrupt its current turn.
    #[serde(default)]
    urgent: bool,
}

impl Tool for ReportToParent {
    async fn call(self, client: &Client) -> ToolResult {
        perform(Action::Report { text: self.text, urgent: self.urgent }, client).await
    }
}

/// Put a question in the user's inbox. The answer comes as a message, and may take hours.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ask {
    question: String,
    /// Short answers to offer.
    #[serde(default)]
    choices: Vec<String>,
    /// Which you would choose, and why.
    recommendation: Option<String>,
    /// What the user needs to know to answer.
    detail: Option<String>,
}

impl Tool for Ask {
    async fn call(self, client: &Client) -> ToolResult {
        let Self { question, choices, recommendation, detail } = self;
        perform(Action::Ask(AgentQuestion { question, choices, recommendation, detail }), client)
            .await
    }
}

/// After you end your turn, sleep until a message comes or this many seconds pass. The call itself
/// returns at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    seconds: Option<u64>,
}

impl Tool for Wait {
    async fn call(self, client: &Client) -> ToolResult {
        perform(Action::Wait { seconds: self.seconds }, client).await
    }
}

/// Read or write notes, which outlive this conversation. With no arguments, it reads.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Notes {
    /// Replaces your task's notes.
    text: Option<String>,
    /// A short lasting fact about this repository, added to the notes that every later task gets.
    lesson: Option<String>,
}

impl Tool for Notes {
    async fn call(self, client: &Client) -> ToolResult {
        let id = client.own_task().ok_or_else(|| {
            UserError::bad_input("notes are only available inside a run", "use `show`")
        })?;
        let repo = client.task(id).await?.row.repos.into_iter().next().map(|repo| repo.path);
        let own = NotesOwner::Task(id);
        let shared = NotesOwner::Repo(repo.unwrap_or_default());
        if self.text.is_none() && self.lesson.is_none() {
            let own = notes::fetch(&own, client).await?;
            let shared = notes::fetch(&shared, client).await?;
            return Ok(json!({"task": own, "repository": shared}).to_string());
        }
        for (notebook, text, append) in [(own, self.text, false), (shared, self.lesson, true)] {
            if let Some(text) = text {
                client.act(Action::Notes(NoteEdit { notebook, text, append, was: None })).await?;
            }
        }
        Ok("Saved.".to_owned())
    }
}

/// After you end your turn, continue in a new conversation. It starts from a brief: the task, your
/// notes, your children and your unread messages.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RefreshConversation {
    /// Everything that you will need to continue. Replaces your task's notes.
    notes: Option<String>,
}

impl Tool for RefreshConversation {
    async fn call(self, client: &Client) -> ToolResult {
        perform(Action::Refresh { notes: self.notes }, client).await
    }
}

/// Declare your work complete. A lead must call this; any other agent may just end its turn. The
/// work is still checked and approved according to its flow.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Finish {
    summary: Option<String>,
}

impl Tool for Finish {
    async fn call(self, client: &Client) -> ToolResult {
        perform(Action::Finish { summary: self.summary }, client).await
    }
}

/// Answer a child's permission ask.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Answer {
    /// Such as a7.
    ask: String,
    /// allow or deny.
    choice: String,
    /// A note for the child.
    note: Option<String>,
}

impl Tool for Answer {
    async fn call(self, client: &Client) -> ToolResult {
        let Self { ask, choice, note } = self;
        perform(Action::Answer { ask: parsed("ask", &ask)?, choice, note }, client).await
    }
}
