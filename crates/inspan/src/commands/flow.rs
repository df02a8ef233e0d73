//! `flow`. It reads the files of the checkout, so that a flow can be tried before it is committed.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use inspan_config::{
    ConfigError, ExpandedFlow, FileOrigin, FlowLoader, FlowOrSkillFile, READ_BYTES, RepoFiles,
};
use inspan_core::flow::Flow;
use inspan_core::prompt::PromptContext;
use inspan_core::{TaskId, UserError, text};
use inspan_protocol::api::{PromptQuery, StepPrompt};
use inspan_protocol::view::StepView;
use inspan_sys::files;
use serde_json::json;

use crate::args::{FlowCommand, FlowShowArgs};
use crate::client::url;
use crate::printer::{self, BAD, BOLD, DIM, GOOD, PLAIN, paint};
use crate::render::table::{cell, with_heading};
use crate::{Context, Exit, ExitResult, render};

/// The files of the checkout at `root`.
struct CheckoutFiles {
    root: PathBuf,
}

impl RepoFiles for CheckoutFiles {
    fn path(&self) -> &Path {
        &self.root
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let mut bytes = Vec::new();
        match std::fs::File::open(self.root.join(path))
            .and_then(|file| file.take(READ_BYTES).read_to_end(&mut bytes))
        {
            Ok(_) => Ok(Some(bytes)),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.to_string()),
        }
    }

    fn list(&self, dir: &str) -> Vec<String> {
        let paths = files::children(&self.root.join(dir));
        paths.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
    }
}

pub(super) async fn flow(command: FlowCommand, repo: Option<PathBuf>, cx: &Context) -> ExitResult {
    if let FlowCommand::Show(FlowShowArgs { task: Some(id), prompt, .. }) = command {
        return show_of_task(id, prompt, cx).await;
    }
    let config_file = cx.client.home.config();
    let environment = &cx.client.environment;
    let config = cx.config()?;
    let checkout = match cx.repo(repo.as_deref()) {
        Ok((_, dir)) => cx.git().root_of(&dir).ok().map(|root| CheckoutFiles { root }),
        Err(error) if repo.is_some() => return Err(error),
        Err(_) => None,
    };
    let repo = checkout.as_ref().map(|checkout| checkout as &dyn RepoFiles);
    let loader = FlowLoader { config: &config, repo, config_file, environment };
    match command {
        FlowCommand::List => Ok(list(&loader, cx)),
        FlowCommand::Show(args) => show(&loader, args, cx),
        FlowCommand::Check { flows } => Ok(check(&loader, flows, cx)),
    }
}

/// A flow by its name, or by the path of its file.
fn find(loader: &FlowLoader, name: &str) -> Result<FlowOrSkillFile, ConfigError> {
    if name.ends_with(".toml") || name.contains('/') {
        FlowOrSkillFile::at(Path::new(name))
    } else {
        loader.source(name)
    }
}

fn expand(loader: &FlowLoader, name: &str) -> Result<ExpandedFlow, Vec<ConfigError>> {
    loader.expand(&find(loader, name).map_err(|error| vec![error])?)
}

fn list(loader: &FlowLoader, cx: &Context) -> Exit {
    let mut rows = Vec::new();
    let mut data = Vec::new();
    for name in loader.names() {
        let source = loader.source(&name).ok();
        let expanded = expand(loader, &name);
        let owner = source.as_ref().map(|source| source.owner.word());
        let valid = expanded.as_ref().ok();
        let steps: Vec<&str> = valid
            .iter()
            .flat_map(|valid| &valid.flow.steps)
            .map(|step| step.name.as_str())
            .collect();
        let description = valid.and_then(|valid| valid.description.clone());
        let about = match valid {
            Some(part) if !part.shortfalls.is_empty() => {
                cell(DIM, "It can only be a step of another flow")
            }
            Some(_) => cell(PLAIN, description.clone().unwrap_or_else(|| steps.join(" → "))),
            None => cell(BAD, format!("It has a fault: inspan flow check {name}")),
        };
        rows.push(vec![cell(BOLD, &name), cell(PLAIN, owner.unwrap_or("-")), about]);
        let file =
            source.filter(|source| source.owner != FileOrigin::BuiltIn).map(|source| source.file);
        let error = expanded.as_ref().err().map(|errors| errors[0].to_string());
        data.push(json!({"name": name, "source": owner, "file": file, "description": description, "steps": steps, "error": error}));
    }
    cx.out.data(&data, |_| with_heading(&["FLOW", "FROM", "ABOUT"], rows));
    Exit::Success
}

fn show(loader: &FlowLoader, args: FlowShowArgs, cx: &Context) -> ExitResult {
    let source = find(loader, args.name.as_deref().unwrap_or(inspan_config::DEFAULT_FLOW))?;
    if args.toml {
        cx.out.data(&json!({"toml": source.text}), |_| paint(PLAIN, source.text.trim_end()));
        return Ok(Exit::Success);
    }
    let ExpandedFlow { flow, description, .. } =
        loader.expand(&source).map_err(|mut errors| errors.remove(0))?;
    if let Some(step) = args.prompt {
        print_prompt(&StepPrompt { prompt: prompt_of(&flow, &step, args.text)?, step }, cx);
        return Ok(Exit::Success);
    }
    let steps = StepView::all(&flow);
    let data = json!({"name": flow.name, "source": source.owner.word(), "description": description, "steps": steps});
    let about = description
        .map(|description| format!(": {}", text::one_line(&description)))
        .unwrap_or_default();
    let heading = paint(BOLD, &flow.name) + &paint(PLAIN, about);
    cx.out.data(&data, |_| {
        format!("{heading}\n{}\n\n{}", paint(DIM, &source.file), render::flow::draw(&steps, None))
    });
    Ok(Exit::Success)
}

fn prompt_of(flow: &Flow, name: &str, task: Option<String>) -> Result<String, UserError> {
    let agent_steps = flow.steps.iter().enumerate().filter(|(_, step)| step.assignment().is_some());
    let mut named = agent_steps.clone().filter(|(_, step)| step.name == name);
    let prompt = named.find_map(|(index, _)| {
        let mut facts = PromptContext::placeholders(flow, index);
        if let Some(task) = &task {
            facts.title = text::title_of(task);
            facts.task.clone_from(task);
        }
        flow.prompt(index, &facts)
    });
    let prompt = prompt.ok_or_else(|| {
        let names: Vec<&str> = agent_steps.map(|(_, step)| step.name.as_str()).collect();
        let message =
            format!("the flow `{}` has no step `{}` with a prompt", flow.name, text::subject(name));
        UserError::bad_input(message, format!("choose one of: {}", names.join(", ")))
    })?;
    prompt.map_err(|error| UserError::bad_input(error.to_string(), "run `inspan flow check`"))
}

async fn show_of_task(id: TaskId, step: Option<String>, cx: &Context) -> ExitResult {
    if let Some(step) = step {
        let route = url(&format!("/v1/tasks/{id}/prompt"), PromptQuery { step });
        print_prompt(&cx.client.get(&route).await?, cx);
    } else {
        let task = cx.client.task(id).await?;
        let drawn = render::flow::draw(&task.steps, task.row.step.as_deref());
        let data = json!({"name": task.row.flow, "step": task.row.step, "steps": task.steps});
        cx.out.data(&data, |_| format!("{}\n\n{drawn}", paint(BOLD, &task.row.flow)));
    }
    Ok(Exit::Success)
}

fn print_prompt(prompt: &StepPrompt, cx: &Context) {
    cx.out.data(prompt, |step| paint(PLAIN, &step.prompt));
}

fn check(loader: &FlowLoader, named: Vec<String>, cx: &Context) -> Exit {
    let known = loader.names();
    let valid_flows = known.iter().filter_map(|name| expand(loader, name).ok());
    let included: BTreeSet<String> = valid_flows.flat_map(|flow| flow.includes).collect();
    let names = if named.is_empty() { known } else { named };
    let mut errors = Vec::new();
    for name in &names {
        let found = match expand(loader, name) {
            Ok(valid) if included.contains(&valid.flow.name) => Vec::new(),
            Ok(valid) => valid.shortfalls,
            Err(found) => found,
        };
        // An error in one flow shows up in every flow that includes it. Report it once.
        let new: Vec<ConfigError> =
            found.into_iter().filter(|error| !errors.contains(error)).collect();
        errors.extend(new);
    }
    errors.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    let as_json = |error: &ConfigError| json!({"file": error.file, "line": error.line, "message": error.problem, "remedy": error.remedy});
    let data = json!({"ok": errors.is_empty(), "flows": names, "faults": errors.iter().map(as_json).collect::<Vec<_>>()});
    if errors.is_empty() {
        cx.out.data(&data, |_| {
            paint(GOOD, format!("No fault in {}.", text::count(names.len(), "flow")))
        });
        return Exit::Success;
    }
    errors.into_iter().for_each(|error| printer::print_error(&error.into()));
    cx.out.json_only(&data);
    Exit::BadInput
}
