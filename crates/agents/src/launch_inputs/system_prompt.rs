//! The text that inspan adds to an agent's system prompt.

use inspan_core::agent::Mode;

const READ_ONLY_TASK: &str = "You are working on one task, in a git worktree that you may read but \
    must not change. Only your last message is kept, so put your whole answer in it.";
const WRITING_TASK: &str = "You are working on one task, in a git worktree of its own. When your \
    turn ends, your changes are committed, checked and shown to a person. Stay on this branch and do \
    not push. End with a short summary of what you did.";
const CONFINED: &str = "Your commands run in a sandbox. They can write to the worktree and to \
    $TMPDIR; use $TMPDIR for scratch files. They cannot read credentials, and can reach only this \
    project's package registries. If the sandbox blocks something, that is not a bug in the code. Do \
    not work around it; say what you need. The user can allow it with sandbox_paths, \
    sandbox_caches, sandbox_env or sandbox_hosts.";

/// An agent that a person is talking to is told only about the sandbox.
pub(crate) fn system_prompt(mode: Mode, by_person: bool, is_confined: bool) -> String {
    let task = if mode == Mode::ReadOnly { READ_ONLY_TASK } else { WRITING_TASK };
    let parts = [(!by_person).then_some(task), is_confined.then_some(CONFINED)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
