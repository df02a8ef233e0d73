//! The tools that mean something only inside a run.

use inspan_core::{Enquiry, NoteEdit, Notebook, Refusal};
use inspan_protocol::api::Action;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Said, Tool, parsed};
use crate::client::Client;
use crate::commands::agent::arrange;
use crate::commands::notes;

/// Tell your parent task something before you end. It gets your last words without this.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Report {
    text: String,
    /// Break into the turn that is under way.
    #[serde(default)]
    urgent: bool,
}

impl Tool for Report {
    async fn call(self, client: &Client) -> Said {
        arrange(Action::Report { text: self.text, urgent: self.urgent }, client).await
    }
}

/// Put a question in the person's inbox. It may be hours before the answer comes, as a message.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ask {
    question: String,
    /// Short answers to offer.
    #[serde(default)]
    choices: Vec<String>,
    /// Which you would choose, and why.
    recommendation: Option<String>,
    /// What the person needs to know to answer.
    detail: Option<String>,
}

impl Tool for Ask {
    async fn call(self, client: &Client) -> Said {
        let Self { question, choices, recommendation, detail } = self;
        arrange(Action::Ask(Enquiry { question, choices, recommendation, detail }), client).await
    }
}

/// Sleep, once you end your turn, until mail comes or this many seconds pass. It returns at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    seconds: Option<u64>,
}

impl Tool for Wait {
    async fn call(self, client: &Client) -> Said {
        arrange(Action::Wait { seconds: self.seconds }, client).await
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
    async fn call(self, client: &Client) -> Said {
        let id = client
            .own_task()
            .ok_or_else(|| Refusal::bad_input("this is in no run", "use `show`"))?;
        let repo = client.task(id).await?.row.repos.into_iter().next().map(|repo| repo.path);
        let (own, shared) = (Notebook::Task(id), Notebook::Repo(repo.unwrap_or_default()));
        if self.text.is_none() && self.lesson.is_none() {
            let (own, shared) =
                (notes::look_up(&own, client).await?, notes::look_up(&shared, client).await?);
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

/// Go on in a new conversation, once you end your turn. It starts from a brief: the task, your
/// notes, your children and your unread mail.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Refresh {
    /// All that you will need to go on. Replaces your task's notes.
    notes: Option<String>,
}

impl Tool for Refresh {
    async fn call(self, client: &Client) -> Said {
        arrange(Action::Refresh { notes: self.notes }, client).await
    }
}

/// Say that your work is complete. A lead must; any other agent may simply end its turn. The work is
/// still checked and approved as its flow says.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Finish {
    summary: Option<String>,
}

impl Tool for Finish {
    async fn call(self, client: &Client) -> Said {
        arrange(Action::Finish { summary: self.summary }, client).await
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
    /// Words for the child.
    note: Option<String>,
}

impl Tool for Answer {
    async fn call(self, client: &Client) -> Said {
        let Self { ask, choice, note } = self;
        arrange(Action::Answer { ask: parsed("ask", &ask)?, choice, note }, client).await
    }
}
