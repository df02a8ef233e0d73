//! Reading what a repository tells its agents: from the base, and from the user's checkout.

use std::collections::VecDeque;
use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

use inspan_agents::{Program, Project, ProjectFile, ProjectFiles, WorktreeFiles};
use inspan_core::{CommitId, Grant, GrantKind, Refusal, Task};
use inspan_git::Git;
use inspan_sys::files;

use crate::Committed;
use crate::jobs::workspace_of;
use crate::state::{Daemon, lock};

/// Of one file. A larger one is data, which the agent has in its worktree.
const FILE_BYTES: usize = 512 << 10;
const REMEMBERED_COMMITS: usize = 4;

impl Committed {
    /// A grant for each part of its agents' settings that needs trust.
    pub fn agent_grants(&self) -> Result<Vec<Grant>, Refusal> {
        let grant = |text| Grant { repo: self.repo.path.clone(), kind: GrantKind::Agent, text };
        Ok(inspan_agents::needed_grants(self.agent_files()?).into_iter().map(grant).collect())
    }

    fn agent_files(&self) -> Result<ProjectFiles, Refusal> {
        let mut found = self.committed_agent_files()?;
        for path in inspan_agents::local_files() {
            if let Some(text) = read(&self.repo.path.join(path)) {
                found
                    .0
                    .entry(path.to_owned())
                    .or_insert(ProjectFile { text, is_executable: false });
            }
        }
        Ok(found)
    }

    /// Finding them lists the whole commit, and many turns have the same base.
    fn committed_agent_files(&self) -> Result<ProjectFiles, Refusal> {
        static KNOWN: Mutex<VecDeque<(CommitId, ProjectFiles)>> = Mutex::new(VecDeque::new());
        if let Some((_, found)) = lock(&KNOWN).iter().find(|(commit, _)| *commit == self.commit) {
            return Ok(found.clone());
        }
        let mut found = ProjectFiles::default();
        for file in self.repo.files_at(&self.commit, inspan_agents::is_project_file)? {
            if let Ok(text) = files::read_text(file.bytes.as_slice(), FILE_BYTES) {
                found.0.insert(file.path, ProjectFile { text, is_executable: file.is_executable });
            }
        }
        let mut known = lock(&KNOWN);
        known.push_front((self.commit.clone(), found.clone()));
        known.truncate(REMEMBERED_COMMITS);
        Ok(found)
    }
}

/// A task's repositories for a turn of `program`, each with its worktree on this machine. It runs
/// git, and so blocks.
pub(crate) fn projects(
    daemon: &Daemon,
    task: &Task,
    program: &Program,
) -> Result<Vec<Project>, Refusal> {
    let git = Git::new(daemon.environment_of(task)?);
    let grants = daemon.world().grants.clone();
    let workspace = workspace_of(task)?;
    let mut projects = Vec::new();
    for (source, tree) in task.order.repos.iter().zip(&workspace.trees) {
        let repo = git.repo(source);
        // A stacked task's own base holds another agent's work.
        let base = Committed { commit: repo.base_tip(source.trunk())?, repo };
        let own = grants
            .iter()
            .filter(|grant| grant.kind == GrantKind::Agent && grant.repo == source.path);
        let project = Project {
            worktree: tree.worktree.clone(),
            files: base.agent_files()?,
            trusted: own.map(|grant| grant.text.clone()).collect(),
        };
        // A worker's copy has what the worktrees here have.
        for directory in [&workspace.dir, &tree.worktree] {
            if workspace.cwd().starts_with(directory) {
                program
                    .check_startup(&project, &OnDisk { directory, workspace: &workspace.dir })?;
            }
        }
        projects.push(project);
    }
    Ok(projects)
}

struct OnDisk<'a> {
    directory: &'a Path,
    workspace: &'a Path,
}

impl WorktreeFiles for OnDisk<'_> {
    fn text(&self, path: &str) -> Option<String> {
        let path = self.directory.join(path);
        path.exists().then(|| read(&path).unwrap_or_default())
    }

    fn names_in(&self, directory: &str) -> Vec<String> {
        let paths = files::children(&self.directory.join(directory));
        paths.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect()
    }

    fn leads_out(&self, path: &str) -> bool {
        !files::resolve(&self.directory.join(path)).starts_with(files::resolve(self.workspace))
    }
}

/// Opening anything but a file could wait for ever.
fn read(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    files::read_text(file, FILE_BYTES).ok()
}
