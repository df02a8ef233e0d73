//! A task that continues where a finished one ended.

use inspan_core::spec::{FollowUp, TaskOrigin, TaskRepo, TaskSpec};
use inspan_core::task::Lifecycle;
use inspan_core::{Task, UserError, text};

const QUOTED_BYTES: usize = 4 << 10;

/// Gives `spec` the earlier task's repositories and flags, and what its agent must know about that task.
pub(super) fn apply(earlier: &Task, spec: &mut TaskSpec) -> Result<(), UserError> {
    let id = earlier.id;
    if spec.origin != TaskOrigin::Prompt {
        let remedy = "use `inspan add --follow-up`";
        return Err(UserError::bad_input("only an ordinary task can be a follow-up", remedy));
    }
    if !earlier.is_final() {
        return Err(UserError::conflict(
            format!("task {id} is not finished: its state is {}", earlier.status.state),
            format!("`inspan send {id} TEXT` talks to its agent"),
        ));
    }
    let on_trunk = |source: &TaskRepo| TaskRepo {
        base: source.trunk().to_owned(),
        trunk: None,
        ..source.clone()
    };
    spec.repos = earlier.spec.repos.iter().map(on_trunk).collect();
    spec.flags = earlier.spec.flags.clone();
    spec.flags.agent = Some(earlier.settings.agent.clone());
    spec.follows = Some(FollowUp { task: id, context: context(earlier) });
    Ok(())
}

fn context(earlier: &Task) -> String {
    let has_landed = earlier.trees().any(|tree| tree.landed_commit().is_some());
    let outcome = match earlier.lifecycle {
        _ if has_landed => "Its work has landed",
        Lifecycle::Cancelled => "It was cancelled, so its changes are not here",
        _ => "It landed nothing, so any changes that it made are not here",
    };
    let quote = |text: &str| text::fenced(&text::head(text, QUOTED_BYTES));
    let mut context = format!(
        "This task follows up an earlier one. {outcome}. You are now in a new directory, on the base \
         as it is today, so use paths from there and read files again. The earlier task was:\n\n{}",
        quote(&earlier.spec.prompt)
    );
    if let Some(summary) = &earlier.summary {
        context += &format!("\n\nIts last report was:\n\n{}", quote(summary));
    }
    context
}
