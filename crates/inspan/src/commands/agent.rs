//! What an agent does from inside its run, by command or by tool.

use inspan_core::{Enquiry, Refusal};
use inspan_protocol::api::Action;

use super::input::not_a_flag;
use crate::args::AgentCommand;
use crate::client::Client;
use crate::{Context, Exit, Outcome};

pub(super) async fn command(command: AgentCommand, cx: &Context) -> Outcome {
    let text = |text: Option<String>| text.map(not_a_flag).transpose();
    let action = match command {
        AgentCommand::Ask { question, choices, recommend, detail } => {
            let question = not_a_flag(question)?;
            Action::Ask(Enquiry { question, choices, recommendation: recommend, detail })
        }
        AgentCommand::Refresh { notes } => Action::Refresh { notes: text(notes)? },
        AgentCommand::Finish { summary } => Action::Finish { summary: text(summary)? },
    };
    act(action, cx).await
}

pub(super) async fn act(action: Action, cx: &Context) -> Outcome {
    let said = arrange(action, &cx.client).await?;
    cx.out.data(&serde_json::json!({"ok": true, "next": said}), |_| said.clone());
    Ok(Exit::Success)
}

/// Returns what the agent should know of what follows.
pub(crate) async fn arrange(action: Action, client: &Client) -> Result<String, Refusal> {
    let said = match &action {
        Action::Ask(_) => {
            "It is in the person's inbox, and the answer comes as a message. Do what you can \
             meanwhile, or end your turn."
        }
        Action::Wait { seconds: None } => "End your turn now. Mail will wake you.",
        Action::Wait { .. } => "End your turn now. Mail will wake you, or else that time.",
        Action::Refresh { .. } => "End your turn now. You go on in a new conversation.",
        Action::Finish { .. } => "End your turn now.",
        Action::Report { .. } | Action::Send { .. } => "Sent.",
        _ => "Done.",
    };
    client.act(action).await.map(|_| said.to_owned())
}
