//! `add --batch`: many tasks from a Markdown checklist or from JSON Lines.

mod checklist;
mod json_line;

use std::path::Path;

use inspan_core::{UserError, input_limits};
use inspan_protocol::api::{ActionResult, TaskRequest};
use inspan_protocol::import::{BatchEntry, BatchRequest};
use itertools::Itertools;

use self::checklist::Checklist;
use super::{add, read_prompt};
use crate::args::TaskArgs;
use crate::{Context, Exit, ExitResult, printer};

pub(super) async fn batch(file: &Path, args: TaskArgs, cx: &Context) -> ExitResult {
    let shared = TaskRequest { environment: None, ..add::new_task(args, cx).await? };
    let text = read_prompt::read("batch", file)?;
    let name = if file == "-" { "stdin".into() } else { file.display().to_string() };
    let location = |line: usize| format!("{name}:{line}");
    let mut tasks: Vec<BatchEntry> = Vec::new();
    if text.trim_start().starts_with('{')
        || file.extension().is_some_and(|extension| extension == "jsonl")
    {
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let (task, after) =
                json_line::read(line, &tasks).map_err(|error| error.at(&location(number)))?;
            if task.key.is_some()
                && let Some(duplicate) = tasks.iter().find(|entry| entry.task.key == task.key)
                && let Some(other) = &duplicate.place
            {
                let message = format!("{other} has the same key");
                return Err(UserError::bad_input(message, "give each task a different key")
                    .at(&location(number)));
            }
            let task =
                cx.client.resolve_paths(task).await.map_err(|error| error.at(&location(number)))?;
            tasks.push(BatchEntry {
                task: task.over(&shared),
                after,
                place: Some(location(number)),
            });
            check_size(&tasks)?;
        }
    } else {
        let Checklist { tasks: items, loose_code } =
            Checklist::read(&text).map_err(|(line, user_error)| user_error.at(&location(line)))?;
        for line in loose_code {
            printer::warn(format!(
                "{}: this code is not indented, so it is part of no task",
                location(line)
            ));
        }
        for (number, prompt) in items {
            let task = TaskRequest { prompt: Some(prompt), ..shared.clone() };
            tasks.push(BatchEntry { task, after: Vec::new(), place: Some(location(number)) });
            check_size(&tasks)?;
        }
    }
    if tasks.is_empty() {
        return Err(UserError::bad_input(
            format!("{name} has no task"),
            r#"write a line for each: `- [ ] PROMPT`, or {"prompt": "PROMPT"} with no [ ] around them"#,
        ));
    }
    let request = BatchRequest { tasks, environment: cx.client.task_environment() };
    let ActionResult { tasks, warnings, .. } = cx.client.post("/v1/batches", request).await?;
    warnings.iter().for_each(printer::warn);
    if !cx.out.json {
        printer::note(&crate::render::task_list::list(tasks.iter().map(|task| &task.row)));
    }
    cx.out.data(&tasks, |tasks| tasks.iter().map(|task| task.row.id).join("\n"));
    Ok(Exit::Success)
}

fn check_size(tasks: &[BatchEntry]) -> Result<(), UserError> {
    if tasks.len() > input_limits::BATCH { Err(input_limits::oversized_batch()) } else { Ok(()) }
}
