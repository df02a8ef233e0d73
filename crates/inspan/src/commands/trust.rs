//! `trust`.

use inspan_config::{Config, FlowLoader};
use inspan_core::UserError;
use inspan_core::allow_rules::ToolUse;
use inspan_core::permission_grant::{Grant, GrantKind};
use inspan_daemon::CommittedFiles;
use inspan_protocol::api::Action;
use itertools::Itertools;

use crate::args::TrustArgs;
use crate::printer::{DIM, PLAIN, paint};
use crate::{Context, Exit, ExitResult};

pub(super) async fn trust(args: TrustArgs, cx: &Context) -> ExitResult {
    let (grants, if_none, if_some) = if args.list {
        let grants = list(&args, cx).await?;
        (grants, "Nothing is trusted or always allowed.", "Trusted, or always allowed:")
    } else if let Some(text) = &args.revoke {
        (revoke(&args, text.as_deref(), cx).await?, "There was nothing to revoke.", "Revoked:")
    } else {
        let grants = grant(&args, cx).await?;
        (
            grants,
            "The base has no commands, flows or agent settings that need trust.",
            "Trusted until they change:",
        )
    };
    cx.out.info(if grants.is_empty() { if_none } else { if_some });
    let line = |grant: &Grant| {
        let entry = format!("{:<15}  {}  ", label(grant.kind), name(grant));
        paint(PLAIN, entry) + &paint(DIM, grant.repo.display())
    };
    cx.out.data(&grants, |grants| grants.iter().map(line).join("\n"));
    Ok(Exit::Success)
}

async fn list(args: &TrustArgs, cx: &Context) -> Result<Vec<Grant>, UserError> {
    let repo = args.repo.as_deref().map(|dir| cx.repo(Some(dir))).transpose()?;
    let mut grants: Vec<Grant> = cx.client.get("/v1/grants").await?;
    grants.retain(|grant| repo.as_ref().is_none_or(|(repo, _)| repo.path == grant.repo));
    Ok(grants)
}

async fn grant(args: &TrustArgs, cx: &Context) -> Result<Vec<Grant>, UserError> {
    let (repo, dir) = cx.repo(args.repo.as_deref())?;
    let base = args.base.clone().or(cx.git().branch_at(&dir)?);
    let base =
        base.ok_or_else(|| UserError::bad_input("HEAD is detached", "name a branch with --base"))?;
    let base = CommittedFiles { commit: repo.base_tip(&repo.source(&base)?.base)?, repo };
    let config = &Config::default();
    let client = &cx.client;
    let mut grants = config.layers(&base.repo.path, base.section()?).own_commands();
    let config_file = client.home.config();
    let environment = &client.environment;
    grants.extend(FlowLoader { config, repo: Some(&base), config_file, environment }.own_flows()?);
    grants.extend(base.agent_grants()?);
    cx.client.act(Action::Grant { grants: grants.clone() }).await?;
    Ok(grants)
}

async fn revoke(
    args: &TrustArgs,
    text: Option<&str>,
    cx: &Context,
) -> Result<Vec<Grant>, UserError> {
    let (repo, _) = cx.repo(args.repo.as_deref())?;
    let mut grants: Vec<Grant> = cx.client.get("/v1/grants").await?;
    let is_named = |grant: &Grant| {
        text.is_none_or(|text| {
            name(grant) == text || grant.text == ToolUse::shell(text).to_pattern()
        })
    };
    grants.retain(|grant| grant.repo == repo.path && is_named(grant));
    if grants.is_empty() && text.is_some() {
        return Err(UserError::bad_input(
            "this repository has no such entry",
            "`inspan trust --list` shows each one's text",
        ));
    }
    cx.client.act(Action::Revoke { grants: grants.clone() }).await?;
    Ok(grants)
}

fn label(kind: GrantKind) -> &'static str {
    match kind {
        GrantKind::Check => "check",
        GrantKind::Setup => "setup",
        GrantKind::Teardown => "teardown",
        GrantKind::Flow => "flow",
        GrantKind::Agent => "agent settings",
        GrantKind::Always => "allowed exactly",
        GrantKind::Allow => "allowed pattern",
        GrantKind::Unconfined => "no sandbox for",
        GrantKind::Deploy => "merges that start",
    }
}

/// The grant of a flow or a workflow starts with a line that names it.
fn name(grant: &Grant) -> &str {
    match grant.kind {
        GrantKind::Flow | GrantKind::Deploy => grant.text.lines().next().unwrap_or_default(),
        GrantKind::Agent => inspan_agents::grant_name(&grant.text),
        _ => &grant.text,
    }
}
