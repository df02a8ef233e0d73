//! `import` and `artifacts`.

use inspan_core::import::{Artifact, ImportCounts};
use inspan_core::{TaskId, UserError, UserErrorKind, text};
use inspan_protocol::import::{ImportReport, ImportRequest, UndoRequest};

use crate::args::ImportArgs;
use crate::client::absolute;
use crate::printer::{self, BOLD, DIM, PLAIN, paint};
use crate::render::table::{cell, with_heading};
use crate::{Context, Exit, ExitResult};

pub(super) async fn import(
    ImportArgs { tool, path, dry_run, undo }: ImportArgs,
    cx: &Context,
) -> ExitResult {
    let report: ImportReport = match tool {
        Some(tool) if !undo => {
            let path = path.as_deref().map(absolute).transpose()?;
            let environment = Some(cx.client.environment.clone());
            let request = ImportRequest { tool, path, dry_run, environment };
            cx.client.post("/v1/imports", request).await?
        }
        _ => cx.client.post("/v1/imports/undo", UndoRequest { tool }).await?,
    };
    report.warnings.iter().for_each(printer::warn);
    cx.out.data(&report, |report| paint(PLAIN, describe(report, dry_run, undo)));
    let counts = report.counts;
    if !dry_run && !undo && counts.unfinished + counts.schedules > 0 {
        let inbox = if counts.asks > 0 { " `inspan inbox` has the decisions." } else { "" };
        cx.out.info(format!(
            "Unfinished work is paused: see `inspan list`, then `inspan resume ID`.{inbox}"
        ));
    }
    Ok(Exit::Success)
}

fn describe(report: &ImportReport, dry_run: bool, undo: bool) -> String {
    let from = format!("from {} at {}", report.tool.name(), report.source.display());
    let mut lines = vec![match report.counts {
        counts if undo => format!("Removed what was imported {from}: {counts}."),
        counts if counts == ImportCounts::default() => format!("Nothing to import {from}."),
        counts if dry_run => format!("Would import {from}: {counts}."),
        counts => format!("Imported {from}: {counts}."),
    }];
    if report.already > 0 {
        lines.push(format!("Imported before: {}.", report.already));
    }
    if !undo {
        lines.extend(match report.tasks[..] {
            [] => None,
            [only] => Some(format!("Task: {only}")),
            [first, .., last] => Some(format!("Tasks: {first} to {last}")),
        });
        lines.extend(report.backup.iter().map(|path| format!("Backup: {}", path.display())));
    }
    lines.join("\n")
}

pub(super) async fn artifacts(id: TaskId, number: Option<usize>, cx: &Context) -> ExitResult {
    let all: Vec<Artifact> = cx.client.get(&format!("/v1/tasks/{id}/artifacts")).await?;
    let Some(number) = number else {
        if all.is_empty() {
            cx.out.info(format!("Task {id} has no artifacts; only imported tasks have any."));
        }
        cx.out.data(&all, |all| list(all));
        return Ok(Exit::Success);
    };
    let artifact = number.checked_sub(1).and_then(|index| all.get(index)).ok_or_else(|| {
        let message = format!("task {id} has no artifact {number}");
        UserError::new(
            UserErrorKind::NotFound,
            message,
            format!("`inspan artifacts {id}` lists them"),
        )
    })?;
    cx.out.data(artifact, |artifact| paint(PLAIN, readable(&artifact.content)));
    Ok(Exit::Success)
}

fn list(all: &[Artifact]) -> String {
    let rows = all.iter().zip(1..).map(|(artifact, number): (_, usize)| {
        vec![
            cell(BOLD, number),
            cell(PLAIN, text::subject(&artifact.kind)),
            cell(PLAIN, text::subject(artifact.author.as_deref().unwrap_or("-"))),
            cell(PLAIN, artifact.at.map_or("-".to_owned(), |at| at.strftime("%F").to_string())),
            cell(DIM, text::subject(&text::head(&readable(&artifact.content), 300))),
        ]
    });
    with_heading(&["N", "KIND", "BY", "DATE", "START"], rows)
}

/// The text of a plan or a document. Any other JSON is pretty-printed.
fn readable(content: &str) -> String {
    match serde_json::from_str::<serde_json::Value>(content) {
        Ok(json) => json["markdown"]
            .as_str()
            .or(json["text"].as_str())
            .map_or_else(|| format!("{json:#}"), str::to_owned),
        Err(_) => content.to_owned(),
    }
}
