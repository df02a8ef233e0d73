//! `add`, `edit` and `revert`.

use std::fs::File;
use std::path::{Path, PathBuf};

use hyper::Method;
use inspan_core::{Budget, CheckFlag, Flags, Refusal, TaskId, limits};
use inspan_protocol::api::{Acted, LeadRequest, TaskRequest};
use inspan_protocol::view::TaskView;
use inspan_sys::files::{self, TextError};

use super::not_a_flag;
use crate::args::{LeadArgs, TaskArgs, TaskOptions, TaskSetting};
use crate::{Context, Exit, Outcome, out, render};

pub(super) async fn add(args: TaskArgs, cx: &Context) -> Outcome {
    let task = submit("/v1/tasks", args, cx).await?;
    cx.out.data(&task, |task| task.row.id.to_string());
    Ok(Exit::Success)
}

pub(super) async fn lead(LeadArgs { answer_permissions, task }: LeadArgs, cx: &Context) -> Outcome {
    let request =
        LeadRequest { task: new_task(*task, cx).await?, answers_permissions: answer_permissions };
    let lead = announce(cx.client.send(Method::POST, "/v1/leads", request).await?, cx)?;
    let id = lead.row.id;
    cx.out.remark(format!(
        "Talk to it with `inspan attach {id}`; its questions come to `inspan inbox`."
    ));
    cx.out.data(&lead, |_| id.to_string());
    Ok(Exit::Success)
}

pub(super) async fn submit(route: &str, args: TaskArgs, cx: &Context) -> Result<TaskView, Refusal> {
    announce(cx.client.send(Method::POST, route, new_task(args, cx).await?).await?, cx)
}

pub(super) async fn new_task(mut args: TaskArgs, cx: &Context) -> Result<TaskRequest, Refusal> {
    match &cx.client.ssh {
        _ if !args.setting.repos.is_empty() => {}
        None => args.setting.repos.push(".".into()),
        Some(ssh) => {
            return Err(Refusal::bad_input(
                format!("this directory means nothing on {}", ssh.destination),
                "name a repository there with --repo; a relative path starts from your home",
            ));
        }
    }
    let request = cx.client.locate(request(args)?).await?;
    Ok(TaskRequest { environment: cx.client.environment_to_give(), ..request })
}

pub(super) async fn edit(id: TaskId, args: TaskArgs, cx: &Context) -> Outcome {
    let request = cx.client.locate(request(args)?).await?;
    let task =
        announce(cx.client.send(Method::PATCH, &format!("/v1/tasks/{id}"), request).await?, cx)?;
    cx.out.data(&task, |task| render::task::standing(&task.row));
    Ok(Exit::Success)
}

pub(super) async fn revert(id: TaskId, options: TaskOptions, cx: &Context) -> Outcome {
    let request =
        TaskRequest { environment: cx.client.environment_to_give(), ..with_options(options) };
    let request = cx.client.locate(request).await?;
    let task = announce(
        cx.client.send(Method::POST, &format!("/v1/tasks/{id}/revert"), request).await?,
        cx,
    )?;
    cx.out.data(&task, |task| task.row.id.to_string());
    Ok(Exit::Success)
}

fn announce(mut acted: Acted, cx: &Context) -> Result<TaskView, Refusal> {
    acted.warnings.iter().for_each(out::warn);
    let task = acted
        .tasks
        .pop()
        .ok_or_else(|| Refusal::failure("the daemon named no task", "see `inspan list`"))?;
    if !cx.out.json {
        out::note(&render::task::terms(&task));
    }
    Ok(task)
}

pub(super) fn request(args: TaskArgs) -> Result<TaskRequest, Refusal> {
    let TaskArgs { prompt, file, issue, setting: TaskSetting { repos, bases, options } } = args;
    Ok(TaskRequest {
        prompt: text_of("prompt", prompt, file)?,
        issue,
        repos,
        bases,
        ..with_options(options)
    })
}

fn with_options(options: TaskOptions) -> TaskRequest {
    let flags = Flags {
        agent: options.agent,
        reviewer: options.reviewer,
        flow: None,
        model: options.model,
        mode: options.mode,
        allow: options.allow,
        check: options
            .check
            .map(CheckFlag::Command)
            .or(options.no_check.then_some(CheckFlag::NoCheck)),
        auto_land: (options.auto_land || options.no_auto_land).then_some(options.auto_land),
        land: options.land,
        draft: options.draft.then_some(true),
        merge: options.merge,
        on: options.on,
        budget: Budget {
            micro_usd: options.budget,
            tokens: options.token_budget.map(Into::into),
            time: options.time_limit,
        },
    };
    TaskRequest {
        title: options.title,
        branch: options.branch,
        flow: options.flow,
        flags,
        criteria: options.criteria,
        after: options.after,
        stack_on: options.stack_on,
        not_before: options.at,
        labels: options.labels,
        priority: options.priority,
        key: options.key,
        attachments: options.attachments,
        paused: options.paused,
        ..TaskRequest::default()
    }
}

/// A prompt or message, from the command line or from `--file`.
pub(super) fn text_of(
    what: &str,
    given: Option<String>,
    file: Option<PathBuf>,
) -> Result<Option<String>, Refusal> {
    let text = match file {
        Some(path) => Some(read(what, &path)?),
        None => given.map(not_a_flag).transpose()?,
    };
    text.iter().try_for_each(|text| limits::check_text(what, text))?;
    Ok(text)
}

pub(super) fn read(what: &str, path: &Path) -> Result<String, Refusal> {
    let text = match path == "-" {
        true => files::read_text(std::io::stdin(), limits::TEXT_BYTES),
        false => File::open(path)
            .map_err(TextError::from)
            .and_then(|file| files::read_text(file, limits::TEXT_BYTES)),
    };
    let path = path.display();
    text.map_err(|error| match error {
        TextError::TooLarge => limits::oversized_text(what),
        TextError::NotText { line } => Refusal::bad_input(
            format!("{path}:{line}: the {what} is not UTF-8 text"),
            "save it as UTF-8; other files can go with --attach",
        ),
        TextError::Unreadable(error) => {
            Refusal::bad_input(format!("cannot read {path}: {error}"), "check the path")
        }
    })
}
