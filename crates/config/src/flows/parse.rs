//! Reading one flow's file, in which steps still name each other.

use std::collections::BTreeMap;

use inspan_core::agent::Mode;
use inspan_core::flow::{Prompt, StepAgentAndPrompt, StepKind};
use inspan_core::{input_limits, text};

use super::{FlowLoader, FlowOrSkillFile, NAME_RULE, is_name};
use crate::toml_reader::{File, Table};
use crate::{ConfigError, nearest};

const KINDS: [&str; 8] = ["work", "check", "review", "approve", "choose", "fork", "land", "flow"];
const MAX_ROUNDS: u32 = 100;
/// Where a step can lead besides another step.
pub(super) const END: &str = "end";
pub(super) const TOO_LONG: &str = "the flow is over the limit of 100 steps";

/// A line of a file.
#[derive(Clone, Debug)]
pub(super) struct Location {
    pub(super) file: String,
    pub(super) line: Option<usize>,
}

/// The name of a step or a flow, and where it is written.
pub(super) type NameWithLocation = (String, Location);

pub(super) struct StepEntry {
    pub(super) name: Option<String>,
    pub(super) location: Location,
    pub(super) body: StepOrSubflow,
    pub(super) next: Option<NameWithLocation>,
    pub(super) back_to: Option<NameWithLocation>,
    pub(super) rounds: Option<u32>,
    /// For a `choose` step.
    pub(super) paths: Vec<(String, NameWithLocation)>,
    pub(super) prompt: Option<PromptLocation>,
}

/// Where a step's prompt is written.
#[derive(Clone)]
pub(super) enum PromptLocation {
    /// In a TOML string, whose lines need not be the file's.
    Key(Location),
    /// In a skill's file, from this line on.
    Skill(Location),
}

pub(super) enum StepOrSubflow {
    Step(Box<StepKind>),
    Flow(NameWithLocation),
}

impl StepOrSubflow {
    fn step(kind: StepKind) -> Self {
        Self::Step(Box::new(kind))
    }
}

impl Location {
    pub(super) fn fault(&self, problem: String, remedy: impl Into<String>) -> ConfigError {
        ConfigError { file: self.file.clone(), line: self.line, problem, remedy: remedy.into() }
    }

    fn of(table: &Table, key: &str) -> Self {
        let ConfigError { file, line, .. } = table.fault(key, String::new(), "");
        Self { file, line }
    }
}

impl PromptLocation {
    /// Where a line of the prompt is, as exactly as is known.
    pub(super) fn of_line(&self, line: Option<usize>) -> Location {
        match (self, line) {
            (Self::Skill(start), Some(line)) => {
                Location { line: start.line.map(|first| first + line - 1), ..start.clone() }
            }
            (Self::Key(start) | Self::Skill(start), _) => start.clone(),
        }
    }
}

type StepEntries = Vec<Result<StepEntry, ConfigError>>;

impl FlowLoader<'_> {
    /// The flow's description, and each of its steps or what is wrong with it.
    pub(super) fn read(
        &self,
        source: &FlowOrSkillFile,
    ) -> Result<(Option<String>, StepEntries), ConfigError> {
        File::new(&source.file, &source.text).parse(|table| {
            let description = table.get("description")?;
            if table.get::<String>("name")?.is_some_and(|name| name != source.name) {
                let problem =
                    format!("a flow is named by its file, so this one is `{}`", source.name);
                return Err(table.fault("name", problem, "remove `name`, or rename the file"));
            }
            table.accept(["steps"]);
            let entries = table.list("steps", |step| self.entry(step))?;
            table.refuse_unknown()?;
            let (problem, remedy) = match entries.len() {
                0 => (
                    "the flow has no steps",
                    "add a heading [[steps]], and under it kind = \"work\"",
                ),
                1..=input_limits::STEPS => return Ok((description, entries)),
                _ => (TOO_LONG, "shorten it"),
            };
            Err(table.fault("steps", problem.to_owned(), remedy))
        })
    }

    fn entry(&self, table: &mut Table) -> Result<StepEntry, ConfigError> {
        let name: Option<String> = table.get("name")?;
        if let Some(name) = name.as_ref().filter(|name| !is_name(name) || *name == END) {
            let problem = format!("a step cannot be called `{}`", text::subject(name));
            return Err(table.fault("name", problem, NAME_RULE));
        }
        let kind: Option<String> = table.get("kind")?;
        let kind = kind.or(table.has("flow").then(|| "flow".to_owned())).unwrap_or_default();
        let mut prompt = None;
        let mut paths = Vec::new();
        let body = match kind.as_str() {
            "work" => {
                let is_fresh = one_of(table, "conversation", ["continue", "new"])? == "new";
                let assignment = self.assignment(table, true, &mut prompt)?;
                StepOrSubflow::step(StepKind::Work { assignment, is_fresh })
            }
            "check" => StepOrSubflow::step(StepKind::Check { command: table.get("run")? }),
            "review" => StepOrSubflow::step(StepKind::Review {
                assignment: self.assignment(table, false, &mut prompt)?,
            }),
            "approve" => StepOrSubflow::step(StepKind::Approve),
            "choose" => {
                let assignment = self.assignment(table, false, &mut prompt)?;
                paths = read_paths(table)?;
                StepOrSubflow::step(StepKind::Choose { assignment, paths: Vec::new() })
            }
            "fork" => StepOrSubflow::step(self.fork(table, &mut prompt)?),
            "land" => StepOrSubflow::step(StepKind::Land),
            "flow" => StepOrSubflow::Flow(reference(table, "flow")?.ok_or_else(|| {
                table.fault("kind", "the step names no flow".to_owned(), "add flow = \"NAME\"")
            })?),
            "" => {
                let remedy = format!("add `kind`, one of: {}", KINDS.join(", "));
                return Err(table.fault("", "the step has no kind".to_owned(), &remedy));
            }
            unknown => {
                let likely = nearest(unknown, KINDS).unwrap_or(KINDS[0]);
                let remedy = format!("write `{likely}`, or another of: {}", KINDS.join(", "));
                return Err(table.fault(
                    "kind",
                    format!("unknown step `{}`", text::subject(unknown)),
                    &remedy,
                ));
            }
        };
        let has = |kinds: &[&str]| kinds.contains(&kind.as_str());
        let next = if has(&["choose", "land"]) { None } else { reference(table, "next")? };
        let back_to =
            if has(&["check", "review", "approve"]) { reference(table, "back_to")? } else { None };
        let rounds = if has(&["approve", "land", "flow"]) { None } else { table.get("rounds")? };
        if rounds > Some(MAX_ROUNDS) {
            return Err(table.fault(
                "rounds",
                "`rounds` is over the limit of 100".to_owned(),
                "lower it",
            ));
        }
        Ok(StepEntry {
            name,
            location: Location::of(table, ""),
            body,
            next,
            back_to,
            rounds,
            paths,
            prompt,
        })
    }

    /// Sets `location` if the step has a prompt.
    fn assignment(
        &self,
        table: &mut Table,
        has_mode: bool,
        location: &mut Option<PromptLocation>,
    ) -> Result<StepAgentAndPrompt, ConfigError> {
        let agent = table.get("agent")?;
        let model = table.get("model")?;
        self.config.check_agent("agent", agent.as_ref(), table)?;
        let mode = if has_mode { table.get("mode")? } else { None };
        let variables: BTreeMap<String, String> = table.get("with")?.unwrap_or_default();
        let prompt: Option<String> = table.get("prompt")?;
        let skill = reference(table, "skill")?;
        let named = skill.as_ref().map(|(name, _)| name.clone());
        let prompt = match (prompt, skill) {
            (Some(_), Some((_, at))) => {
                return Err(
                    at.fault("the step has both `prompt` and `skill`".to_owned(), "keep one")
                );
            }
            (Some(text), None) => {
                *location = Some(PromptLocation::Key(Location::of(table, "prompt")));
                Some(Prompt::Template { text, variables })
            }
            (None, Some(skill)) => {
                let (prompt, at) = self.skill(&skill, variables)?;
                *location = Some(PromptLocation::Skill(at));
                Some(prompt)
            }
            (None, None) => None,
        };
        Ok(StepAgentAndPrompt { agent, model, mode, prompt, skill: named })
    }

    fn fork(
        &self,
        table: &mut Table,
        location: &mut Option<PromptLocation>,
    ) -> Result<StepKind, ConfigError> {
        let assignment = self.assignment(table, true, location)?;
        if assignment.mode == Some(Mode::ReadOnly) {
            let problem = "attempts that may only read leave nothing to pick".to_owned();
            return Err(table.fault("mode", problem, "give the fork another mode"));
        }
        let named: Vec<String> = table.get("agents")?.unwrap_or_default();
        named.iter().try_for_each(|agent| self.config.check_agent("agents", Some(agent), table))?;
        let attempts = table.get::<u32>("attempts")?.map_or(named.len(), |count| count as usize);
        if !(2..=input_limits::ATTEMPTS).contains(&attempts) || attempts < named.len() {
            let remedy = "give `attempts` from 2 to 10, or as many `agents`, and no more agents than attempts";
            return Err(table.fault(
                "attempts",
                format!("a fork cannot have {}", text::count(attempts, "attempt")),
                remedy,
            ));
        }
        let turns =
            named.into_iter().cycle().map(Some).chain(std::iter::repeat(assignment.agent.clone()));
        let judge: Option<String> = table.get("judge")?;
        self.config.check_agent("judge", judge.as_ref(), table)?;
        let by_person = one_of(table, "pick", ["judge", "person"])? == "person";
        let judge = (!by_person)
            .then(|| StepAgentAndPrompt { agent: judge, ..StepAgentAndPrompt::default() });
        Ok(StepKind::Fork { agents: turns.take(attempts).collect(), assignment, judge })
    }
}

fn reference(
    table: &mut Table,
    key: &'static str,
) -> Result<Option<NameWithLocation>, ConfigError> {
    Ok(table.get(key)?.map(|name| (name, Location::of(table, key))))
}

/// Which of the words a key has. Without the key, it is the first.
fn one_of<'a>(
    table: &mut Table,
    key: &'static str,
    words: [&'a str; 2],
) -> Result<&'a str, ConfigError> {
    let Some(word) = table.get::<String>(key)? else { return Ok(words[0]) };
    words.into_iter().find(|known| *known == word).ok_or_else(|| {
        let remedy = format!("give \"{}\" or \"{}\"", words[0], words[1]);
        table.fault(key, format!("`{key}` cannot have this value"), &remedy)
    })
}

fn read_paths(table: &mut Table) -> Result<Vec<(String, NameWithLocation)>, ConfigError> {
    let paths: BTreeMap<String, String> = table.get("paths")?.unwrap_or_default();
    if paths.len() < 2 {
        let remedy = "give two or more, such as paths = { small = \"work\", large = \"plan\" }";
        return Err(table.fault(
            "paths",
            "the step has no paths to choose among".to_owned(),
            remedy,
        ));
    }
    let location = Location::of(table, "paths");
    if let Some(name) = paths.keys().find(|name| !is_name(name)) {
        let problem = format!("a path cannot be called `{}`", text::subject(name));
        return Err(location.fault(problem, NAME_RULE));
    }
    Ok(paths.into_iter().map(|(name, to)| (name, (to, location.clone()))).collect())
}
