//! The actions that an agent takes inside its run, through a command or an MCP tool.

use inspan_core::UserError;
use inspan_core::delegation::AgentQuestion;
use inspan_protocol::api::Action;

use super::read_prompt::not_a_flag;
use crate::args::InRunCommand;
use crate::client::Client;
use crate::{Context, Exit, ExitResult};

pub(super) async fn command(command: InRunCommand, cx: &Context) -> ExitResult {
    let text = |text: Option<String>| text.map(not_a_flag).transpose();
    let action = match command {
        InRunCommand::Ask { question, choices, recommend, detail } => {
            let question = not_a_flag(question)?;
            Action::Ask(AgentQuestion { question, choices, recommendation: recommend, detail })
        }
        InRunCommand::Refresh { notes } => Action::Refresh { notes: text(notes)? },
        InRunCommand::Finish { summary } => Action::Finish { summary: text(summary)? },
    };
    act(action, cx).await
}

pub(super) async fn act(action: Action, cx: &Context) -> ExitResult {
    let next = perform(action, &cx.client).await?;
    cx.out.data(&serde_json::json!({"ok": true, "next": next}), |_| next.clone());
    Ok(Exit::Success)
}

/// Sends the action, and returns a message that tells the agent what happens next.
pub(crate) async fn perform(action: Action, client: &Client) -> Result<String, UserError> {
    let next = match &action {
        Action::Ask(_) => {
            "Your question is in the user's inbox, and the answer will come as a message. Do what \
             you can meanwhile, or end your turn."
        }
        Action::Wait { seconds: None } => "End your turn now. A new message will wake you.",
        Action::Wait { .. } => "End your turn now. A new message or the timeout will wake you.",
        Action::Refresh { .. } => "End your turn now. You will continue in a new conversation.",
        Action::Finish { .. } => "End your turn now.",
        Action::Report { .. } | Action::Send { .. } => "Sent.",
        _ => "Done.",
    };
    client.act(action).await?;
    Ok(next.to_owned())
}
