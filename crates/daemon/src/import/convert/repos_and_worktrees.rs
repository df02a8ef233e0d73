//! The repositories and the workspace that an entry is given.

use std::path::PathBuf;

use inspan_core::import::{ImportedAsk, ImportedTaskStatus};
use inspan_core::spec::TaskRepo;
use inspan_core::workspace::{Workspace, WorkspacePhase};
use inspan_core::{RandomId, UserError, text};
use inspan_import::ImportEntry;
use inspan_sys::files;

use super::ImportConverter;
use crate::import::find_work::FoundWork;
use crate::workspace_ports::free_ports;

impl ImportConverter<'_> {
    /// Either every base is a remote's branch, or none is.
    pub(super) fn sources(&mut self, entry: &ImportEntry) -> Result<Vec<TaskRepo>, UserError> {
        for recorded in &entry.places {
            if !self.repos.load(&recorded.repo)? && !entry.history.stage.is_final() {
                let path = recorded.repo.display();
                self.warn(format!("there is no repository at {path}; give its tasks `inspan edit ID --repo PATH`, or undo this import and repeat it with a link there"));
            }
        }
        let sources = |for_pull| -> Result<Vec<TaskRepo>, UserError> {
            entry.places.iter().map(|recorded| self.repos.source(recorded, for_pull)).collect()
        };
        let found = sources(entry.wants_pull)?;
        if !entry.wants_pull || found.iter().all(|source| source.remote.is_some()) {
            return Ok(found);
        }
        let local = sources(false)?;
        if entry.history.stage.is_final() {
            return Ok(local);
        }
        for source in local.iter().filter(|source| source.git_dir.is_dir()) {
            let path = source.path.display();
            self.warn(format!("{path} is on no forge that inspan knows, so its tasks land locally and not through pull requests"));
        }
        Ok(local)
    }

    /// The tool's worktrees as they stand. A branch that has none gets one when it is needed.
    pub(super) fn workspace(
        &mut self,
        entry: &mut ImportEntry,
        sources: &[TaskRepo],
        token: &RandomId,
    ) -> Result<Option<Workspace>, UserError> {
        let stage = entry.history.stage;
        if let ([recorded], Some(branch)) = (&entry.places[..], &entry.branch) {
            entry.branch = self.repos.new_name(recorded, branch).or(entry.branch.take());
        }
        let Some(branch) = entry.branch.clone() else { return Ok(None) };
        let own =
            self.files.home().workspaces().join(format!("{}-{token}", text::slug(&entry.title)));
        let dir = match &entry.dir {
            Some(shared) if sources.len() > 1 && shared.is_dir() => files::resolve(shared),
            _ => own,
        };
        let mut found = Vec::new();
        for (index, (recorded, source)) in entry.places.iter().zip(sources).enumerate() {
            let name = source.path.file_name().unwrap_or_default().display();
            let names = [format!("{name}"), format!("{name}-{}-{token}", index + 1)];
            let is_free = |path: &PathBuf| {
                !path.exists()
                    && found.iter().flatten().all(|other: &FoundWork| other.tree.worktree != *path)
            };
            let vacant = names.iter().map(|name| dir.join(name)).find(is_free).unwrap_or_default();
            found.push(self.repos.find(recorded, source, &branch, vacant)?);
        }
        let found: Option<Vec<FoundWork>> = found.into_iter().collect();
        let found = match found.filter(|found| !found.is_empty()) {
            Some(found) if self.repos.claim(sources, &branch) => found,
            found => {
                let is_taken = found.is_some();
                let problem = if is_taken { "belongs to another task" } else { "was not found" };
                let problem = format!("{} {problem}", text::subject(&branch));
                self.warn_about(entry, format!("its branch {problem}"));
                if is_taken && !stage.is_final() {
                    entry.branch = None;
                }
                if stage == ImportedTaskStatus::Working {
                    let detail = "After `retry`, resuming it starts it again from its prompt.";
                    let text = format!("Its branch {problem}.");
                    entry
                        .history
                        .decisions
                        .push(ImportedAsk::Obstacle { text, detail: Some(detail.to_owned()) });
                }
                return Ok(None);
            }
        };
        let has_all_worktrees = found.iter().all(|found| found.has_worktree);
        // An agent can resume a conversation only in the directory where it took place.
        if !has_all_worktrees {
            entry.history.conversation = None;
        }
        let dir = match &found[..] {
            // The directory around another tool's worktree is not this task's.
            [only] if has_all_worktrees => only.tree.worktree.clone(),
            _ => dir,
        };
        let first = self.config.first_port;
        let nth = self.taken_ports.len() as u32 + 1;
        let port =
            if stage.is_final() { None } else { free_ports(first, nth, &self.taken_ports).ok() };
        self.taken_ports.extend(port);
        Ok(Some(Workspace {
            setup: Default::default(),
            dir,
            branch,
            port: port.unwrap_or(first),
            trees: found.into_iter().map(|found| found.tree).collect(),
            phase: if has_all_worktrees { WorkspacePhase::Ready } else { WorkspacePhase::Removed },
            halted: None,
        }))
    }
}
