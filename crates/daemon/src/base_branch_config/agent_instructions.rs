//! Reading a repository's agent instructions and settings, from the base and the user's checkout.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

use inspan_agents::{
    ProgramDescription, ProjectFile, ProjectFiles, RepoAgentSettings, WorktreeFiles,
};
use inspan_core::permission_grant::{Grant, GrantKind};
use inspan_core::{CommitId, Task, UserError};
use inspan_git::Git;
use inspan_sys::files;

use super::CommittedFiles;
use crate::blocking_calls::lock;
use crate::workspace_paths::workspace_of;

/// A larger file is taken to be data, which the agent can read in its worktree.
const FILE_BYTES: usize = 512 << 10;
const CACHED_COMMITS: usize = 4;

impl CommittedFiles {
    /// A grant for each part of the repository's agent settings that needs trust.
    pub fn agent_grants(&self) -> Result<Vec<Grant>, UserError> {
        let grant = |text| Grant { repo: self.repo.path.clone(), kind: GrantKind::Agent, text };
        Ok(inspan_agents::needed_grants(self.agent_files()?).into_iter().map(grant).collect())
    }

    fn agent_files(&self) -> Result<ProjectFiles, UserError> {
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

    /// Cached, because finding the files lists the whole commit, and many turns share a base.
    fn committed_agent_files(&self) -> Result<ProjectFiles, UserError> {
        static CACHE: Mutex<VecDeque<(CommitId, ProjectFiles)>> = Mutex::new(VecDeque::new());
        if let Some((_, found)) = lock(&CACHE).iter().find(|(commit, _)| *commit == self.commit) {
            return Ok(found.clone());
        }
        let mut found = ProjectFiles::default();
        for file in self.repo.files_at(&self.commit, inspan_agents::is_project_file)? {
            if let Ok(text) = files::read_text(file.bytes.as_slice(), FILE_BYTES) {
                found.0.insert(file.path, ProjectFile { text, is_executable: file.is_executable });
            }
        }
        let mut cache = lock(&CACHE);
        cache.push_front((self.commit.clone(), found.clone()));
        cache.truncate(CACHED_COMMITS);
        Ok(found)
    }
}

/// A task's repositories for a turn of `program`, each with its worktree on this machine.
pub(crate) fn agent_projects(
    git: &Git,
    grants: &BTreeSet<Grant>,
    task: &Task,
    program: &ProgramDescription,
) -> Result<Vec<RepoAgentSettings>, UserError> {
    let workspace = workspace_of(task)?;
    let mut projects = Vec::new();
    for (source, tree) in task.spec.repos.iter().zip(&workspace.trees) {
        let repo = git.repo(source);
        // A stacked task's own base holds another agent's work.
        let base = CommittedFiles { commit: repo.base_tip(source.trunk())?, repo };
        let own = grants
            .iter()
            .filter(|grant| grant.kind == GrantKind::Agent && grant.repo == source.path);
        let project = RepoAgentSettings {
            worktree: tree.worktree.clone(),
            files: base.agent_files()?,
            trusted: own.map(|grant| grant.text.clone()).collect(),
        };
        // This also holds for a worker, whose worktrees are copies of these.
        for directory in [&workspace.dir, &tree.worktree] {
            if workspace.cwd().starts_with(directory) {
                program.check_startup(
                    &project,
                    &FilesOnDisk { directory, workspace: &workspace.dir },
                )?;
            }
        }
        projects.push(project);
    }
    Ok(projects)
}

struct FilesOnDisk<'a> {
    directory: &'a Path,
    workspace: &'a Path,
}

impl WorktreeFiles for FilesOnDisk<'_> {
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

/// Reads only regular files, because opening a FIFO could block for ever.
fn read(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    files::read_text(File::open(path).ok()?, FILE_BYTES).ok()
}
