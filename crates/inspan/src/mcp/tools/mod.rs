//! Which tools each caller is offered. A tool is the type of its arguments, and the comments on that
//! type and its fields are what a model reads of it.

mod inside;
mod tasks;

use futures_util::future::BoxFuture;
use inspan_core::{Refusal, text};
use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::inside::{Answer, Ask, Finish, Notes, Refresh, Report, Wait};
use self::tasks::{Add, AddChild, List, SendTo, Show};
use crate::client::Client;

type Said = Result<String, Refusal>;

pub(super) struct Offer {
    pub(super) tool: rmcp::model::Tool,
    pub(super) call: for<'a> fn(Value, &'a Client) -> BoxFuture<'a, Said>,
}

trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    fn call(self, client: &Client) -> impl Future<Output = Said> + Send;
}

/// `answers` is for a lead that may answer its children's permission asks.
pub(super) fn for_agent(answers: bool) -> Vec<Offer> {
    let offers = [
        offer::<AddChild>("add"),
        offer::<List>("list"),
        offer::<Show>("show"),
        offer::<SendTo>("send"),
        offer::<Report>("report"),
        offer::<Ask>("ask"),
        offer::<Wait>("wait"),
        offer::<Notes>("notes"),
        offer::<Refresh>("refresh"),
        offer::<Finish>("finish"),
    ];
    offers.into_iter().chain(answers.then(|| offer::<Answer>("answer"))).collect()
}

pub(super) fn for_assistant() -> Vec<Offer> {
    vec![offer::<Add>("add"), offer::<List>("list"), offer::<Show>("show"), offer::<SendTo>("send")]
}

fn offer<T: Tool>(name: &'static str) -> Offer {
    let generator =
        SchemaSettings::draft2020_12().with(|it| it.meta_schema = None).into_generator();
    let mut schema = generator.into_root_schema_for::<T>().ensure_object().clone();
    schema.remove("title");
    let about =
        text::one_line(schema.remove("description").unwrap_or_default().as_str().unwrap_or(name));
    let hints =
        ToolAnnotations::new().read_only(["list", "show"].contains(&name)).destructive(false);
    Offer {
        tool: rmcp::model::Tool::new(name, about, schema).with_annotations(hints),
        call: |arguments, client| {
            let tool = serde_json::from_value::<T>(arguments).map_err(|error| {
                Refusal::bad_input(
                    format!("the arguments are not valid: {error}"),
                    "follow the tool's schema",
                )
            });
            Box::pin(async { tool?.call(client).await })
        },
    }
}

fn parsed<T: std::str::FromStr<Err: ToString>>(name: &str, word: &str) -> Result<T, Refusal> {
    word.parse().map_err(|why: T::Err| {
        Refusal::bad_input(format!("`{}` is no {name}", text::subject(word)), why.to_string())
    })
}
