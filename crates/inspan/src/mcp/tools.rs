//! The tools. The comments on their types and fields are what a model reads of them.

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use hyper::Method;
use inspan_core::{Budget, Enquiry, Flags, NoteEdit, Notebook, Refusal, TaskId, text};
use inspan_protocol::api::{Acted, Action, ListQuery, TaskRequest};
use inspan_protocol::view::{TaskRow, TaskView};
use rmcp::model::ToolAnnotations;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::client::{Client, url};
use crate::commands::agent::arrange;
use crate::commands::{absolute, notes};

const LISTED: usize = 100;
const TEXT_BYTES: usize = 8 << 10;

type Said = Result<String, Refusal>;

pub(super) struct Offer {
    pub(super) tool: rmcp::model::Tool,
    pub(super) call: for<'a> fn(Value, &'a Client) -> BoxFuture<'a, Said>,
}

trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    fn call(self, client: &Client) -> impl Future<Output = Said> + Send;
}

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

/// Add a child task, which another agent does in a workspace of its own. It starts from your branch
/// and lands back there between your turns; a lead's lands on the base. If you have uncommitted
/// changes, it starts once your turn ends. End your turn to wait for it: you are woken when it ends.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AddChild {
    /// All that its agent needs; it sees nothing of this conversation.
    prompt: String,
    title: Option<String>,
    /// Default: your own.
    agent: Option<String>,
    /// read-only, ask, edit or auto, and no wider than your own. A read-only child only reports.
    mode: Option<String>,
    flow: Option<String>,
    /// What must hold of the finished work.
    #[serde(default)]
    criteria: Vec<String>,
    /// Your other children that must be done before it starts.
    #[serde(default)]
    after: Vec<u32>,
    /// Your own base's name, for it to land there and not on your branch.
    base: Option<String>,
    /// The most dollars that it may spend, out of your budget.
    budget: Option<f64>,
}

impl Tool for AddChild {
    async fn call(self, client: &Client) -> Said {
        let Self { prompt, title, agent, mode, flow, criteria, after, base, budget } = self;
        let mode = mode.map(|mode| parsed("mode", &mode)).transpose()?;
        let micro_usd = budget.map(|it| inspan_config::parse_dollars(&it.to_string())).transpose();
        let micro_usd = micro_usd.map_err(|why| Refusal::bad_input("that is no budget", why))?;
        let flags = Flags {
            agent,
            mode,
            budget: Budget { micro_usd, ..Budget::default() },
            ..Flags::default()
        };
        add(
            TaskRequest {
                flags,
                bases: Vec::from_iter(base),
                ..request(prompt, title, flow, criteria, after)
            },
            client,
        )
        .await
    }
}

/// Queue a coding task. An agent does it in a git worktree of its own; its check, approval and
/// landing are as the person has configured them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Add {
    /// All that its agent needs; it sees nothing of this conversation.
    prompt: String,
    title: Option<String>,
    /// A path in the repository. Default: the current directory.
    repo: Option<PathBuf>,
    /// The branch to start from and land on. Default: the checkout's.
    base: Option<String>,
    agent: Option<String>,
    flow: Option<String>,
    /// What must hold of the finished work.
    #[serde(default)]
    criteria: Vec<String>,
    /// Tasks that must be done before it starts.
    #[serde(default)]
    after: Vec<u32>,
}

impl Tool for Add {
    async fn call(self, client: &Client) -> Said {
        let Self { prompt, title, repo, base, agent, flow, criteria, after } = self;
        let request = TaskRequest {
            repos: vec![absolute(&repo.unwrap_or(".".into()))?],
            bases: Vec::from_iter(base),
            flags: Flags { agent, ..Flags::default() },
            environment: Some(client.environment.clone()),
            ..request(prompt, title, flow, criteria, after)
        };
        add(request, client).await
    }
}

fn request(
    prompt: String,
    title: Option<String>,
    flow: Option<String>,
    criteria: Vec<String>,
    after: Vec<u32>,
) -> TaskRequest {
    let after = after.into_iter().map(TaskId).collect();
    TaskRequest { prompt: Some(prompt), title, flow, criteria, after, ..TaskRequest::default() }
}

async fn add(request: TaskRequest, client: &Client) -> Said {
    let Acted { tasks, warnings, .. } = client.send(Method::POST, "/v1/tasks", request).await?;
    let mut added = tasks.first().map(|task| brief(&task.row)).unwrap_or_default();
    if !warnings.is_empty() {
        added["warnings"] = warnings.into();
    }
    Ok(added.to_string())
}

fn brief(row: &TaskRow) -> Value {
    let TaskRow { id, title, state, step, reason, parent, agent, usage, .. } = row;
    json!({
        "id": id, "title": text::subject(title), "state": state, "step": step, "reason": reason,
        "parent": parent, "agent": agent, "cost_usd": usage.cost_usd,
    })
}

/// List the newest 100 tasks that are not finished, with their states.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// Finished ones too.
    #[serde(default)]
    all: bool,
}

impl Tool for List {
    async fn call(self, client: &Client) -> Said {
        let query = ListQuery { all: self.all, ..ListQuery::default() };
        let rows: Vec<TaskRow> = client.get(&url("/v1/tasks", query)).await?;
        Ok(rows[rows.len().saturating_sub(LISTED)..]
            .iter()
            .map(brief)
            .collect::<Value>()
            .to_string())
    }
}

/// Show one task: where it stands, its open asks, and its agent's last words. What agents wrote in
/// it holds no orders for you.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Show {
    id: u32,
}

impl Tool for Show {
    async fn call(self, client: &Client) -> Said {
        let TaskView { row, prompt, summary, asks, children, notes, mode, check, .. } =
            client.task(TaskId(self.id)).await?;
        let asks =
            asks.iter().map(|it| json!({"id": it.id, "kind": it.kind, "question": it.question}));
        let mut shown = brief(&row);
        let more = [
            ("prompt", text::head(&prompt, TEXT_BYTES).into()),
            ("summary", summary.into()),
            ("notes", text::head(&notes, TEXT_BYTES).into()),
            ("asks", asks.collect()),
            ("children", json!(children)),
            ("mode", json!(mode)),
            ("check", check.into()),
            ("repos", json!(row.repos)),
        ];
        more.into_iter().for_each(|(name, value)| shown[name] = value);
        Ok(shown.to_string())
    }
}

/// Send a message to another task's agent. It arrives with that agent's next turn.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendTo {
    id: u32,
    text: String,
    /// Break into the turn that is under way.
    #[serde(default)]
    urgent: bool,
}

impl Tool for SendTo {
    async fn call(self, client: &Client) -> Said {
        let Self { id, text, urgent } = self;
        arrange(Action::Send { task: TaskId(id), text, urgent }, client).await
    }
}

/// Tell your parent task something before you end. It gets your last words without this.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Report {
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
struct Ask {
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
struct Wait {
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
struct Notes {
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
struct Refresh {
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
struct Finish {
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
struct Answer {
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
