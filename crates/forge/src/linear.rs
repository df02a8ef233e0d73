//! Linear, through its GraphQL API.

use std::sync::Arc;

use inspan_core::forge::{Issue, IssueFilter, IssueUpdate};
use inspan_core::{Environment, UserError};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::error::{ForgeError, Result};
use crate::http_client::{ApiClient, ApiClientCache, MAX_PAGES};
use crate::providers_and_settings::{ForgeAndTrackerSettings, TrackerOrError, TrackerProvider};
use crate::tracker::{OpenIssue, Tracker, parse_key};

pub(crate) const LINEAR: TrackerProvider = TrackerProvider {
    name: "linear",
    title: "Linear",
    watch_help: "Watch Linear instead of this repository's forge",
    query_language: None,
    parse_name: |text, _| parse_name(text),
    is_set_up: |_, environment| environment.text(KEY_VARIABLE).is_some(),
    owns: |issue| issue.project.is_none(),
    token_variables: &[KEY_VARIABLE],
    client,
};

const KEY_VARIABLE: &str = "LINEAR_API_KEY";
const CLOSED_STATES: [&str; 3] = ["completed", "canceled", "duplicate"];
const FIELDS: &str =
    "fragment Fields on Issue { id identifier url title description state { type } }";

const ISSUE: &str = "query($id: String!) { issue(id: $id) { ...Fields } }";
const ISSUES: &str = "query($filter: IssueFilter, $after: String) {
  issues(filter: $filter, first: 50, after: $after, orderBy: createdAt) {
    nodes { ...Fields } pageInfo { hasNextPage endCursor }
  }
}";
const RELATIONS: &str = "query($id: String!, $after: String) {
  issue(id: $id) {
    inverseRelations(first: 50, after: $after) {
      nodes { type issue { ...Fields } } pageInfo { hasNextPage endCursor }
    }
  }
}";
const STATES: &str = "query($id: String!, $after: String) {
  issue(id: $id) {
    ...Fields
    team { states(first: 50, after: $after) { nodes { id type position } pageInfo { hasNextPage endCursor } } }
  }
}";
const MOVE: &str = "mutation($id: String!, $state: String!) { issueUpdate(id: $id, input: {stateId: $state}) { success } }";
const LINK: &str = "mutation($id: String!, $url: String!) {
  attachmentCreate(input: {issueId: $id, url: $url, title: \"Pull request\"}) { success }
}";

/// Reads `ENG-123` or an issue's URL.
fn parse_name(text: &str) -> Option<String> {
    let name = match text.strip_prefix("https://linear.app/") {
        Some(path) => path.split_once("/issue/")?.1.split(['/', '?', '#']).next()?,
        None => text,
    };
    parse_key(name)
}

fn client(
    apis: &ApiClientCache,
    settings: &ForgeAndTrackerSettings,
    environment: &Environment,
) -> TrackerOrError {
    let key = environment.text(KEY_VARIABLE).ok_or_else(|| {
        UserError::bad_input("there is no key for Linear", format!("set {KEY_VARIABLE}"))
    })?;
    let scheme = if key.starts_with("lin_oauth_") { "Bearer " } else { "" };
    let api = apis.get(settings.linear_api.clone(), format!("{scheme}{key}"), environment)?;
    Ok(Box::new(Linear { api }))
}

struct Linear {
    api: Arc<ApiClient>,
}

#[derive(Deserialize)]
struct RawIssue {
    id: String,
    identifier: String,
    url: String,
    title: String,
    description: Option<String>,
    state: IssueState,
}

#[derive(Deserialize)]
struct IssueState {
    r#type: String,
}

#[derive(Deserialize)]
struct TeamState {
    id: String,
    r#type: String,
    position: f64,
}

#[derive(Deserialize)]
struct Relation {
    r#type: String,
    issue: RawIssue,
}

impl RawIssue {
    fn is_closed(&self) -> bool {
        CLOSED_STATES.contains(&self.state.r#type.as_str())
    }

    fn into_open(self) -> Option<OpenIssue> {
        if self.is_closed() {
            return None;
        }
        Some(OpenIssue {
            issue: Issue { name: self.identifier, url: self.url, project: None },
            title: self.title,
            body: self.description.unwrap_or_default(),
        })
    }
}

impl Linear {
    fn query(&self, query: &str, variables: Value) -> Result<Value> {
        self.api.graphql(&format!("{query}\n{FIELDS}"), variables)
    }

    fn mutate(&self, mutation: &str, variables: Value) -> Result<()> {
        self.api.graphql::<IgnoredAny>(mutation, variables)?;
        Ok(())
    }

    fn decode<T: DeserializeOwned>(&self, data: &Value, pointer: &str) -> Result<T> {
        let value = data.pointer(pointer).unwrap_or(&Value::Null);
        T::deserialize(value).map_err(|error| self.api.unreadable(&error))
    }

    fn raw_issue(&self, name: &str) -> Result<RawIssue> {
        self.decode(&self.query(ISSUE, json!({"id": name}))?, "/issue")
    }

    /// Every node of the connection at `pointer`.
    fn nodes<T: DeserializeOwned>(
        &self,
        query: &str,
        mut variables: Value,
        pointer: &str,
    ) -> Result<Vec<T>> {
        let mut nodes = Vec::new();
        for _ in 0..MAX_PAGES {
            let data = self.query(query, variables.clone())?;
            nodes.extend(self.decode::<Vec<T>>(&data, &format!("{pointer}/nodes"))?);
            if !self.decode(&data, &format!("{pointer}/pageInfo/hasNextPage"))? {
                return Ok(nodes);
            }
            variables["after"] = self.decode(&data, &format!("{pointer}/pageInfo/endCursor"))?;
        }
        Err(ForgeError::Transient(format!("a list at Linear has over {MAX_PAGES} pages")))
    }

    /// Moves an issue to its team's first state of a type, unless it has that type or is closed.
    fn move_to(&self, name: &str, state_type: &str) -> Result<()> {
        let issue = self.raw_issue(name)?;
        if issue.state.r#type == state_type || issue.is_closed() {
            return Ok(());
        }
        let states: Vec<TeamState> =
            self.nodes(STATES, json!({"id": name}), "/issue/team/states")?;
        let candidates = states.iter().filter(|state| state.r#type == state_type);
        match candidates.min_by(|a, b| a.position.total_cmp(&b.position)) {
            Some(state) => self.mutate(MOVE, json!({"id": issue.id, "state": state.id})),
            None => Ok(()),
        }
    }
}

impl Tracker for Linear {
    fn issue(&self, name: &str) -> Result<Option<OpenIssue>> {
        Ok(self.raw_issue(name)?.into_open())
    }

    fn issues(&self, filter: &IssueFilter) -> Result<Vec<OpenIssue>> {
        let mut conditions: Vec<Value> =
            filter.terms().map(|(term, value)| condition(term, value)).collect();
        conditions.push(json!({"state": {"type": {"nin": CLOSED_STATES}}}));
        let newest_first: Vec<RawIssue> =
            self.nodes(ISSUES, json!({"filter": {"and": conditions}}), "/issues")?;
        Ok(newest_first.into_iter().rev().filter_map(RawIssue::into_open).collect())
    }

    fn blockers(&self, name: &str) -> Result<Vec<Issue>> {
        let relations: Vec<Relation> =
            self.nodes(RELATIONS, json!({"id": name}), "/issue/inverseRelations")?;
        let blocking = relations.into_iter().filter(|relation| relation.r#type == "blocks");
        let open = blocking.filter_map(|relation| relation.issue.into_open());
        Ok(open.map(|blocker| blocker.issue).collect())
    }

    fn update(&self, name: &str, update: &IssueUpdate) -> Result<()> {
        match update {
            IssueUpdate::Started => self.move_to(name, "started"),
            // Safe to repeat: Linear keeps one attachment for each URL.
            IssueUpdate::Opened(url) => {
                self.mutate(LINK, json!({"id": self.raw_issue(name)?.id, "url": url}))
            }
            IssueUpdate::Landed => self.move_to(name, "completed"),
        }
    }
}

/// One term of a filter, in the form of Linear's `IssueFilter`.
fn condition(term: &str, value: &str) -> Value {
    let equals = json!({"eqIgnoreCase": value});
    let person = json!({"or": [{"displayName": equals}, {"email": equals}]});
    match term {
        "label" => json!({"labels": {"some": {"name": equals}}}),
        "assignee" => json!({"assignee": person}),
        "author" => json!({"creator": person}),
        "team" => json!({"team": {"key": equals}}),
        _ => json!({"state": {"name": equals}}),
    }
}
