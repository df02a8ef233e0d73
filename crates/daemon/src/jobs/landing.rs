//! The jobs that build commits to land and move bases, for one task or for a batch.

use inspan_core::{Move, Obstacle, Outcome, Passenger, Refusal, Task, TaskId, Token, text};
use inspan_git::{Wording, Worktree};
use inspan_sys::faults;

use super::site::{Site, worktrees};

const BODY_BYTES: usize = 2 << 10;

impl Site<'_> {
    pub(super) fn stage(&self) -> Result<Outcome, Refusal> {
        if self.is_edited()? {
            return Ok(Outcome::Edited);
        }
        let moves =
            self.each(|_, tree| tree.stage(self.task.settings.land, &wording(self.task)))?;
        let moves = moves.into_iter().collect::<Result<_, _>>();
        Ok(moves.map_or_else(Outcome::Obstructed, Outcome::Staged))
    }

    pub(super) fn assemble(&self, tasks: &[TaskId]) -> Result<Outcome, Refusal> {
        let source = &self.task.order.repos[0];
        let tip = self.git.repo(source).base_tip(&source.base)?;
        let mut batch: Vec<Passenger> = Vec::new();
        for id in tasks {
            let (task, worktree) = self.passenger(*id)?;
            let onto = batch.last().map_or(&tip, |last| &last.landing.to);
            let built = worktree.stage_on(onto, &tip, task.settings.land, &wording(&task));
            match built {
                Ok(Ok(Some(landing))) => {
                    batch.push(Passenger { task: *id, ticket: task.ticket(), landing })
                }
                Ok(Err(obstacle @ Obstacle::Busy(_))) => return Ok(Outcome::Obstructed(obstacle)),
                // It meets the same when it tries alone, and is then the one to say so.
                Ok(_) | Err(_) if *id == self.task.id => break,
                Ok(_) | Err(_) => {}
            }
        }
        if let Some(last) = batch.last() {
            self.worktrees[0].keep_for_landing(&last.landing.to)?;
        }
        faults::point("batch-after-assembly");
        Ok(match batch.is_empty() {
            true => Outcome::Assembled { batch, misfits: vec![self.task.id] },
            false => {
                let misfits = tasks.iter().filter(|id| batch.iter().all(|it| it.task != **id));
                Outcome::Assembled { misfits: misfits.copied().collect(), batch }
            }
        })
    }

    pub(super) fn confirm(&self) -> Result<Outcome, Refusal> {
        let mut misfits = Vec::new();
        for passenger in self.batch() {
            let (_, worktree) = self.passenger(passenger.task)?;
            let obstacle = worktree.obstacle_in_checkouts(&passenger.landing)?;
            let fits = worktree.is_as_recorded().unwrap_or(false)
                && !matches!(obstacle, Some(Obstacle::Blocked(_)));
            misfits.extend((!fits).then_some(passenger.task));
        }
        Ok(Outcome::Confirmed(misfits))
    }

    pub(super) fn land(&self, moves: &[Option<Move>]) -> Result<Outcome, Refusal> {
        let part =
            |it: &Passenger| Ok((self.daemon.task(it.task)?.token.clone(), it.landing.clone()));
        let parts: Vec<(Token, Move)> =
            self.batch().iter().map(part).collect::<Result<_, Refusal>>()?;
        let mut moved = Vec::new();
        for (tree, landing) in self.worktrees.iter().zip(moves) {
            if let Some(landing) = landing {
                let whole = [(self.task.token.clone(), landing.clone())];
                if let Some(obstacle) =
                    tree.land(landing, if parts.is_empty() { &whole } else { &parts })?
                {
                    return Ok(Outcome::Landed { moved, obstacle: Some(obstacle) });
                }
            }
            moved.push(landing.is_some());
            faults::point("land-after-repo");
        }
        Ok(Outcome::Landed { moved, obstacle: None })
    }

    fn batch(&self) -> &[Passenger] {
        self.task.trial.as_ref().map_or(&[], |trial| &trial.batch)
    }

    /// Its commit is made with its own environment, and so with its own author and hooks.
    fn passenger(&self, id: TaskId) -> Result<(std::sync::Arc<Task>, Worktree), Refusal> {
        let task = self.daemon.task(id)?;
        let git = self.daemon.git_for(&task, self.daemon.marked_environment(&task, self.mark)?);
        let worktree = worktrees(&git, &task).pop();
        let gone = || Refusal::failure(format!("task {id} has no workspace"), "retry");
        Ok((task, worktree.ok_or_else(gone)?))
    }
}

/// The title, then whatever more the prompt says, then a trailer that names the task.
pub(super) fn wording(task: &Task) -> Wording {
    let subject = text::subject(&task.order.title);
    let prompt = text::printable(task.order.prompt.trim());
    let (first, rest) = prompt.split_once('\n').unwrap_or((&prompt, ""));
    let said = if text::one_line(first).ends_with(&subject) { rest } else { &prompt };
    let body = text::head(said.trim(), BODY_BYTES);
    Wording { subject, body, trailer: format!("Inspan-Task: {}", task.id) }
}
