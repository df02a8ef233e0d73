//! The repositories and the workspace that an entry is given.

use std::path::PathBuf;

use inspan_core::{OpenDecision, Phase, Refusal, Source, Stage, Token, Workspace, text};
use inspan_import::Entry;
use inspan_sys::files;

use super::Porter;
use crate::import::repos::Found;
use crate::ports::free_ports;

impl Porter<'_> {
    /// Either all are their remotes', or none.
    pub(super) fn sources(&mut self, entry: &Entry) -> Result<Vec<Source>, Refusal> {
        for place in &entry.places {
            if !self.repos.learn(&place.repo)? && !entry.history.stage.is_final() {
                let path = place.repo.display();
                self.warn(format!("there is no repository at {path}; give its tasks `inspan edit ID --repo PATH`, or undo this import and repeat it with a link there"));
            }
        }
        let sources = |for_pull| -> Result<Vec<Source>, Refusal> {
            entry.places.iter().map(|place| self.repos.source(place, for_pull)).collect()
        };
        let found = sources(entry.wants_pull)?;
        if !entry.wants_pull || found.iter().all(|source| source.remote.is_some()) {
            return Ok(found);
        }
        let local = sources(false)?;
        for source in
            local.iter().filter(|it| it.git_dir.is_dir() && !entry.history.stage.is_final())
        {
            let path = source.path.display();
            self.warn(format!("{path} is on no forge that inspan knows, so its tasks land locally and not through pull requests"));
        }
        Ok(local)
    }

    /// The tool's worktrees as they stand. A branch that has none gets one when it is needed.
    pub(super) fn workspace(
        &mut self,
        entry: &mut Entry,
        sources: &[Source],
        token: &Token,
    ) -> Result<Option<Workspace>, Refusal> {
        let stage = entry.history.stage;
        if let ([place], Some(branch)) = (&entry.places[..], &entry.branch) {
            entry.branch = self.repos.new_name(place, branch).or(entry.branch.take());
        }
        let Some(branch) = entry.branch.clone() else { return Ok(None) };
        let own =
            self.daemon.home.workspaces().join(format!("{}-{token}", text::slug(&entry.title)));
        let shared = entry.dir.clone().filter(|dir| sources.len() > 1 && dir.is_dir());
        let dir = shared.map_or(own, |dir| files::resolve(&dir));
        let mut found = Vec::new();
        for (index, (place, source)) in entry.places.iter().zip(sources).enumerate() {
            let name = source.path.file_name().unwrap_or_default().display();
            let names = [format!("{name}"), format!("{name}-{}-{token}", index + 1)];
            let is_free = |path: &PathBuf| {
                !path.exists() && found.iter().flatten().all(|it: &Found| it.tree.worktree != *path)
            };
            let vacant = names.iter().map(|name| dir.join(name)).find(is_free).unwrap_or_default();
            found.push(self.repos.find(place, source, &branch, vacant)?);
        }
        let found: Option<Vec<Found>> = found.into_iter().collect();
        let found = match found.filter(|found| !found.is_empty()) {
            Some(found) if self.repos.claim(sources, &branch) => found,
            lost => {
                let fate = if lost.is_some() { "belongs to another task" } else { "was not found" };
                let fate = format!("{} {fate}", text::subject(&branch));
                self.warn_of(entry, format!("its branch {fate}"));
                entry.branch.take_if(|_| lost.is_some() && !stage.is_final());
                entry.history.decisions.extend((stage == Stage::Working).then(|| {
                    let detail = "After `retry`, resuming it starts it anew from its prompt.";
                    let text = format!("Its branch {fate}.");
                    OpenDecision::Obstacle { text, detail: Some(detail.to_owned()) }
                }));
                return Ok(None);
            }
        };
        let is_whole = found.iter().all(|it| it.has_worktree);
        // An agent's conversations belong to the directory that it had them in.
        entry.history.conversation.take_if(|_| !is_whole);
        let dir = match &found[..] {
            // What lies beside it is not this task's.
            [only] if is_whole => only.tree.worktree.clone(),
            _ => dir,
        };
        let (first, nth) = (self.config.first_port, self.ports.len() as u32 + 1);
        let free = || free_ports(first, nth, &self.ports).ok();
        let port = (!stage.is_final()).then(free).flatten();
        self.ports.extend(port);
        Ok(Some(Workspace {
            setup: Default::default(),
            dir,
            branch,
            port: port.unwrap_or(first),
            trees: found.into_iter().map(|it| it.tree).collect(),
            phase: if is_whole { Phase::Ready } else { Phase::Removed },
            halted: None,
        }))
    }
}
