//! `add`, `lead`, `edit` and `revert`.

use hyper::Method;
use inspan_core::budget::Budget;
use inspan_core::spec::{CheckFlag, Flags};
use inspan_core::{TaskId, UserError};
use inspan_protocol::api::{ActionResult, LeadRequest, TaskRequest};
use inspan_protocol::view::TaskView;

use super::read_prompt::text_of;
use crate::args::{LeadArgs, NewTaskOptions, TaskArgs, TaskOptions};
use crate::{Context, Exit, ExitResult, printer, render};

pub(super) async fn add(args: TaskArgs, follow_up: Option<TaskId>, cx: &Context) -> ExitResult {
    let task = if follow_up.is_some() {
        let no_check = args.setting.options.no_check;
        let request = cx.client.resolve_paths(request(args)?).await?;
        let request =
            TaskRequest { follow_up, environment: cx.client.task_environment(), ..request };
        print_summary(cx.client.post("/v1/tasks", request).await?, no_check, cx)?
    } else {
        submit("/v1/tasks", args, cx).await?
    };
    cx.out.data(&task, |task| task.row.id.to_string());
    Ok(Exit::Success)
}

pub(super) async fn lead(
    LeadArgs { answer_permissions, task }: LeadArgs,
    cx: &Context,
) -> ExitResult {
    let no_check = task.setting.options.no_check;
    let request =
        LeadRequest { task: new_task(*task, cx).await?, answers_permissions: answer_permissions };
    let lead = print_summary(cx.client.post("/v1/leads", request).await?, no_check, cx)?;
    let id = lead.row.id;
    cx.out.info(format!(
        "Talk to it with `inspan attach {id}`; its questions come to `inspan inbox`."
    ));
    cx.out.data(&lead, |_| id.to_string());
    Ok(Exit::Success)
}

pub(super) async fn submit(
    route: &str,
    args: TaskArgs,
    cx: &Context,
) -> Result<TaskView, UserError> {
    let no_check = args.setting.options.no_check;
    print_summary(cx.client.post(route, new_task(args, cx).await?).await?, no_check, cx)
}

pub(super) async fn new_task(mut args: TaskArgs, cx: &Context) -> Result<TaskRequest, UserError> {
    if args.setting.repos.is_empty() {
        if let Some(ssh) = &cx.client.ssh {
            return Err(UserError::bad_input(
                format!("the current directory is not on {}", ssh.destination),
                "name a repository there with --repo; a relative path starts from your home",
            ));
        }
        args.setting.repos.push(".".into());
    }
    let request = cx.client.resolve_paths(request(args)?).await?;
    Ok(TaskRequest { environment: cx.client.task_environment(), ..request })
}

pub(super) async fn edit(
    id: TaskId,
    args: TaskArgs,
    detach: Vec<String>,
    cx: &Context,
) -> ExitResult {
    let no_check = args.setting.options.no_check;
    let request = cx.client.resolve_paths(TaskRequest { detach, ..request(args)? }).await?;
    let acted = cx.client.send(Method::PATCH, &format!("/v1/tasks/{id}"), request).await?;
    let task = print_summary(acted, no_check, cx)?;
    cx.out.data(&task, |task| render::task_list::status_line(&task.row));
    Ok(Exit::Success)
}

pub(super) async fn revert(id: TaskId, options: TaskOptions, cx: &Context) -> ExitResult {
    let no_check = options.no_check;
    let request =
        TaskRequest { environment: cx.client.task_environment(), ..with_options(options) };
    let request = cx.client.resolve_paths(request).await?;
    let acted = cx.client.post(&format!("/v1/tasks/{id}/revert"), request).await?;
    let task = print_summary(acted, no_check, cx)?;
    cx.out.data(&task, |task| task.row.id.to_string());
    Ok(Exit::Success)
}

/// Prints any warnings and the task's base, check and landing, and returns the task.
fn print_summary(
    mut acted: ActionResult,
    no_check: bool,
    cx: &Context,
) -> Result<TaskView, UserError> {
    acted.warnings.iter().for_each(printer::warn);
    let Some(task) = acted.tasks.pop() else {
        return Err(UserError::failure("the daemon returned no task", "see `inspan list`"));
    };
    if !cx.out.json {
        printer::note(&render::task_details::summary(&task, no_check));
    }
    Ok(task)
}

pub(super) fn request(args: TaskArgs) -> Result<TaskRequest, UserError> {
    let TaskArgs { prompt, file, issue, setting: NewTaskOptions { repos, bases, options } } = args;
    Ok(TaskRequest {
        prompt: text_of("prompt", prompt, file)?,
        issue,
        repos,
        bases,
        ..with_options(options)
    })
}

fn with_options(options: TaskOptions) -> TaskRequest {
    let check = match options.check {
        Some(command) => Some(CheckFlag::Command(command)),
        None => options.no_check.then_some(CheckFlag::NoCheck),
    };
    let flags = Flags {
        agent: options.agent,
        reviewer: options.reviewer,
        flow: None,
        model: options.model,
        mode: options.mode,
        allow: options.allow,
        check,
        auto_land: (options.auto_land || options.no_auto_land).then_some(options.auto_land),
        land: options.land,
        draft: options.draft.then_some(true),
        merge: options.merge,
        on: options.on,
        sandbox: (options.sandbox || options.no_sandbox).then_some(options.sandbox),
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
        verify: options.verify,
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
