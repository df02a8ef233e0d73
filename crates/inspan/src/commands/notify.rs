//! `notify`.

use inspan_core::UserError;
use inspan_protocol::api::{ChannelTest, Pairing};
use itertools::Itertools;

use crate::args::NotifyCommand;
use crate::printer::{ATTENTION, BAD, GOOD, PLAIN, paint};
use crate::{Context, Exit, ExitResult};

pub(super) async fn notify(command: NotifyCommand, cx: &Context) -> ExitResult {
    match command {
        NotifyCommand::Test => test(cx).await,
        NotifyCommand::Pair => {
            let pairing: Pairing = cx.client.post("/v1/notify/pair", ()).await?;
            cx.out.data(&pairing, |pairing| paint(PLAIN, &pairing.url));
            cx.out.info(format!(
                "Within 15 minutes, open this link and press Start, or send @{} `/start {}`.\n\
                 Whoever does that can run commands as you.",
                pairing.bot, pairing.code
            ));
            Ok(Exit::Success)
        }
    }
}

async fn test(cx: &Context) -> ExitResult {
    let tests: Vec<ChannelTest> = cx.client.post("/v1/notify/test", ()).await?;
    if tests.is_empty() {
        return Err(UserError::failure(
            "no channel is on: the config sets none, and there is no desktop to show one",
            "set `ntfy`, `telegram_token`, `webhook` or `command` under [notify]",
        ));
    }
    cx.out.data(&tests, |tests| tests.iter().map(describe).join("\n"));
    Ok(if tests.iter().any(|test| test.error.is_some()) { Exit::Failure } else { Exit::Success })
}

fn describe(test: &ChannelTest) -> String {
    let result = match (&test.error, &test.warning) {
        (Some(error), _) => paint(BAD, format!("failed: {error}; {}", error.remedy)),
        (None, Some(warning)) => paint(ATTENTION, format!("sent, but {warning}")),
        (None, None) => paint(GOOD, "sent"),
    };
    format!("{}  {result}", paint(PLAIN, format!("{:8}", test.channel)))
}
