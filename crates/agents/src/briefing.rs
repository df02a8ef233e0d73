//! What an agent is told of how it works under inspan.

use inspan_core::Mode;

const READING: &str = "You work on one task, in a git worktree that you may read and must not \
    change. Only your last message is kept, so put your whole answer in it.";
const WRITING: &str = "You work on one task, in a git worktree of its own. When your turn ends, \
    what you have changed is committed, checked and shown to a person. Stay on this branch and do \
    not push. End with a short summary of what you did.";
const CONFINED: &str = "Your commands run in a sandbox. They can write to the worktree and to \
    $TMPDIR, which is the place for scratch files. They cannot read credentials, and reach only \
    this project's package registries. If the sandbox blocks something, that is no bug in the \
    work: do not work around it, but say what you need. The user can open it with sandbox_paths, \
    sandbox_caches, sandbox_env or sandbox_hosts.";

/// An agent that a person is talking to is told only of the sandbox.
pub(crate) fn briefing(mode: Mode, by_person: bool, is_confined: bool) -> String {
    let task = if mode == Mode::ReadOnly { READING } else { WRITING };
    let parts = [(!by_person).then_some(task), is_confined.then_some(CONFINED)];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
