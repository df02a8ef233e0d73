//! Linear's issues.

use std::sync::Arc;

use inspan_core::{Issue, IssueFilter, Tiding};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use crate::{ForgeError, Http, Result, Story, Tracker};

const PAGES: usize = 100;
const OVER: [&str; 3] = ["completed", "canceled", "duplicate"];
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

pub struct Linear {
    pub http: Arc<Http>,
}

#[derive(Deserialize)]
struct Found {
    id: String,
    identifier: String,
    url: String,
    title: String,
    description: Option<String>,
    state: Stage,
}

#[derive(Deserialize)]
struct Stage {
    r#type: String,
}

#[derive(Deserialize)]
struct State {
    id: String,
    r#type: String,
    position: f64,
}

#[derive(Deserialize)]
struct Relation {
    r#type: String,
    issue: Found,
}

impl Found {
    fn is_over(&self) -> bool {
        OVER.contains(&self.state.r#type.as_str())
    }

    fn into_story(self) -> Option<Story> {
        (!self.is_over()).then(|| Story {
            issue: Issue { name: self.identifier, url: self.url, project: None },
            title: self.title,
            body: self.description.unwrap_or_default(),
        })
    }
}

fn decode<T: DeserializeOwned>(data: &Value, pointer: &str) -> Result<T> {
    T::deserialize(data.pointer(pointer).unwrap_or(&Value::Null)).map_err(|error| {
        ForgeError::Passing(format!("the answer of Linear cannot be read ({error})"))
    })
}

impl Linear {
    fn read(&self, query: &str, variables: Value) -> Result<Value> {
        self.http.graphql(&format!("{query}\n{FIELDS}"), variables)
    }

    fn issue(&self, name: &str) -> Result<Found> {
        decode(&self.read(ISSUE, json!({"id": name}))?, "/issue")
    }

    /// Every node of the connection at `pointer`.
    fn nodes<T: DeserializeOwned>(
        &self,
        query: &str,
        mut variables: Value,
        pointer: &str,
    ) -> Result<Vec<T>> {
        let mut nodes = Vec::new();
        for _ in 0..PAGES {
            let data = self.read(query, variables.clone())?;
            nodes.extend(decode::<Vec<T>>(&data, &format!("{pointer}/nodes"))?);
            if !decode(&data, &format!("{pointer}/pageInfo/hasNextPage"))? {
                return Ok(nodes);
            }
            variables["after"] = decode(&data, &format!("{pointer}/pageInfo/endCursor"))?;
        }
        Err(ForgeError::Passing(format!("a list of Linear's has over {PAGES} pages")))
    }

    /// To its team's first state of that type, unless it is there already or past it.
    fn advance(&self, name: &str, to: &str) -> Result<()> {
        let issue = self.issue(name)?;
        if issue.state.r#type == to || issue.is_over() {
            return Ok(());
        }
        let states: Vec<State> = self.nodes(STATES, json!({"id": name}), "/issue/team/states")?;
        let first = states
            .iter()
            .filter(|it| it.r#type == to)
            .min_by(|a, b| a.position.total_cmp(&b.position));
        let Some(state) = first else { return Ok(()) };
        self.http.graphql::<IgnoredAny>(MOVE, json!({"id": issue.id, "state": state.id})).map(drop)
    }
}

impl Tracker for Linear {
    fn story(&self, name: &str) -> Result<Option<Story>> {
        Ok(self.issue(name)?.into_story())
    }

    fn stories(&self, filter: &IssueFilter) -> Result<Vec<Story>> {
        let condition = |(term, value): (&str, &str)| {
            let is = json!({"eqIgnoreCase": value});
            let person = json!({"or": [{"displayName": is}, {"email": is}]});
            match term {
                "label" => json!({"labels": {"some": {"name": is}}}),
                "assignee" => json!({"assignee": person}),
                "author" => json!({"creator": person}),
                "team" => json!({"team": {"key": is}}),
                _ => json!({"state": {"name": is}}),
            }
        };
        let all: Value = filter
            .terms()
            .map(condition)
            .chain([json!({"state": {"type": {"nin": OVER}}})])
            .collect();
        let found: Vec<Found> = self.nodes(ISSUES, json!({"filter": {"and": all}}), "/issues")?;
        Ok(found.into_iter().rev().filter_map(Found::into_story).collect())
    }

    fn blockers(&self, name: &str) -> Result<Vec<Issue>> {
        let relations: Vec<Relation> =
            self.nodes(RELATIONS, json!({"id": name}), "/issue/inverseRelations")?;
        let blockers = relations.into_iter().filter(|relation| relation.r#type == "blocks");
        Ok(blockers.filter_map(|it| it.issue.into_story()).map(|story| story.issue).collect())
    }

    fn tell(&self, name: &str, tiding: &Tiding) -> Result<()> {
        match tiding {
            Tiding::Started => self.advance(name, "started"),
            // An issue has one attachment for each address, however often that is given.
            Tiding::Opened(url) => self
                .http
                .graphql::<IgnoredAny>(LINK, json!({"id": self.issue(name)?.id, "url": url}))
                .map(drop),
            Tiding::Landed => self.advance(name, "completed"),
        }
    }
}
