//! The tools that each kind of caller gets. A tool is a struct of its arguments, and the doc
//! comments on the struct and its fields are the descriptions that the model reads.

mod in_run;
mod tasks;

use futures_util::future::BoxFuture;
use inspan_core::{UserError, text};
use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::in_run::{Answer, Ask, Finish, Notes, RefreshConversation, ReportToParent, Wait};
use self::tasks::{Add, AddChild, List, SendTo, Show};
use crate::client::Client;

type ToolResult = Result<String, UserError>;

pub(super) struct ToolEntry {
    pub(super) tool: rmcp::model::Tool,
    pub(super) call: for<'a> fn(Value, &'a Client) -> BoxFuture<'a, ToolResult>,
}

trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    fn call(self, client: &Client) -> impl Future<Output = ToolResult> + Send;
}

/// `answers` is for a lead that may answer its children's permission asks.
pub(super) fn for_agent(answers: bool) -> Vec<ToolEntry> {
    let tools = [
        entry::<AddChild>("add"),
        entry::<List>("list"),
        entry::<Show>("show"),
        entry::<SendTo>("send"),
        entry::<ReportToParent>("report"),
        entry::<Ask>("ask"),
        entry::<Wait>("wait"),
        entry::<Notes>("notes"),
        entry::<RefreshConversation>("refresh"),
        entry::<Finish>("finish"),
    ];
    tools.into_iter().chain(answers.then(|| entry::<Answer>("answer"))).collect()
}

pub(super) fn for_assistant() -> Vec<ToolEntry> {
    vec![entry::<Add>("add"), entry::<List>("list"), entry::<Show>("show"), entry::<SendTo>("send")]
}

fn entry<T: Tool>(name: &'static str) -> ToolEntry {
    let generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.meta_schema = None)
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>().ensure_object().clone();
    schema.remove("title");
    let about =
        text::one_line(schema.remove("description").unwrap_or_default().as_str().unwrap_or(name));
    let hints =
        ToolAnnotations::new().read_only(["list", "show"].contains(&name)).destructive(false);
    ToolEntry {
        tool: rmcp::model::Tool::new(name, about, schema).with_annotations(hints),
        call: |arguments, client| {
            let tool = serde_json::from_value::<T>(arguments).map_err(|error| {
                UserError::bad_input(
                    format!("the arguments are not valid: {error}"),
                    "follow the tool's schema",
                )
            });
            Box::pin(async { tool?.call(client).await })
        },
    }
}

fn parsed<T: std::str::FromStr<Err: ToString>>(name: &str, word: &str) -> Result<T, UserError> {
    word.parse().map_err(|why: T::Err| {
        UserError::bad_input(
            format!("`{}` is not a valid {name}", text::subject(word)),
            why.to_string(),
        )
    })
}
