//! Copying what was committed in a private repository to the real one.
//!
//! No git outside the sandbox opens the private repository, whose config an agent can write. A
//! script inside prints its state and a pack, and both are checked here as input from a stranger.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_core::sandbox::SandboxPurpose;
use inspan_sys::{IoContext, faults, files};

use crate::Result;
use crate::command::Command;
use crate::command::Git;
use crate::command::SandboxGuard;
use crate::worktree::PrivateRepo;
use crate::worktree::Worktree;
use crate::worktree::commit::OPERATIONS;
use crate::worktree::per_task_stash::{self, StashEntry};
use crate::worktree::private_repo::RealRepoState;
use crate::worktree::unsaved_in_submodules::left_by_checkouts;

/// The script's exit status if the private repository is broken.
const BROKEN: i32 = 3;
const STATE_BYTES: u64 = 1 << 20;

/// Where a private repository stands.
#[derive(Default)]
struct PrivateRepoState {
    /// The ref that HEAD names.
    on: String,
    head: Option<CommitId>,
    tip: Option<CommitId>,
    merge_head: Option<CommitId>,
    /// `None` while it has conflicts.
    index: Option<CommitId>,
    stash: Vec<StashEntry>,
    /// Where HEAD has been and why, newest first.
    reflog: Vec<(CommitId, String)>,
}

struct PrivateRepoExporter<'a> {
    git: &'a Git,
    repo: &'a PrivateRepo,
    /// The worktree's, and those of its submodules.
    all: &'a [PrivateRepo],
    start: RealRepoState,
}

impl Worktree {
    /// Brings the commits, the index and the stash of its private repositories into the real ones.
    /// It must come before anything else is done to a worktree in which an agent has worked.
    pub fn take_commits(&self) -> Result<()> {
        let Some((guard, repo)) = self.repo.git.guard_of(self.path()) else { return Ok(()) };
        if !PrivateRepo::dir_for(&guard.spec, self.path()).exists() || !self.entry.is_dir() {
            return Ok(());
        }
        let git = &self.repo.git;
        let all = PrivateRepo::all(git, &guard.spec, repo)?;
        all.iter().try_for_each(|repo| repo.dot_git(&guard.spec, self.path()).restore())?;
        // The worktree's own comes last, as its directory is the sign that there is work to do.
        for (index, repo) in all.iter().enumerate().rev().filter(|_| self.is_linked()) {
            let Some(start) = repo.start() else { continue };
            if repo.is_untouched(&start) {
                repo.discard()?;
                continue;
            }
            self.clear_locks()?;
            let export = PrivateRepoExporter { git, repo, all: &all, start };
            let Some(state) = export.fetch(guard, &self.branch_ref())? else {
                // Its files are still in the worktree, and are committed from there.
                repo.discard()?;
                continue;
            };
            if index > 0 {
                export.apply_to_submodule(&state)?;
            } else if self.operation_in_sandbox().is_some() {
                return self.keep(&state);
            } else {
                self.apply(&export, &state)?;
            }
            faults::point("export-before-discard");
            repo.discard()?;
        }
        Ok(())
    }

    /// A rebase or the like that an agent has left half done. It goes on in the next turn.
    pub fn operation_in_sandbox(&self) -> Option<&'static str> {
        let dir = PrivateRepo::dir_for(&self.guard()?.spec, self.path());
        let is_kept = dir.with_extension("json").exists();
        OPERATIONS
            .iter()
            .find(|(file, _)| is_kept && dir.join(file).exists())
            .map(|(_, name)| *name)
    }

    /// Holds the commits from a sandbox that are not on the branch.
    pub(crate) fn sandbox_ref(&self) -> String {
        format!("refs/inspan/sandbox/{}", self.token)
    }

    fn keep(&self, state: &PrivateRepoState) -> Result<()> {
        let stashed = state.stash.iter().map(|entry| &entry.commit);
        let visited = state.reflog.iter().map(|(commit, _)| commit);
        let mut commits: BTreeSet<&CommitId> = visited.chain(stashed).collect();
        commits.extend(state.head.iter().chain(&state.tip).chain(&state.merge_head));
        commits.remove(&self.tree.head);
        let is_alone =
            || self.repo.git("rev-list -1").args(&commits).args(["--not", "--all"]).text();
        if commits.is_empty() || is_alone()?.is_empty() {
            return Ok(());
        }
        let earlier = self.repo.resolve(&self.sandbox_ref())?;
        let parents =
            self.repo.git("merge-base --independent").args(&commits).args(earlier).ids()?;
        let tree = self.repo.git("mktree").input("").id()?;
        let kept = self.repo.commit_tree(&tree, &parents, "Commits made in the sandbox").id()?;
        self.repo.set_own_ref(&self.sandbox_ref(), &kept)
    }

    fn apply(&self, export: &PrivateRepoExporter, state: &PrivateRepoState) -> Result<()> {
        per_task_stash::write(&self.entry, &state.stash)?;
        let Some(head) = &state.head else { return self.keep(state) };
        if export.has_moved_outside(state) {
            export.start.head.iter().try_for_each(|start| self.redo_commits_since(start))?;
            return self.keep(state);
        }
        let is_on_branch = state.on == self.branch_ref();
        if !is_on_branch || state.head != export.start.head || !self.is_attached() {
            let tip = state.tip.clone().map_or_else(|| self.tip_or_recorded(), Ok)?;
            if is_on_branch || self.continues(export, head, &tip)? {
                self.must_not_share_branch()?;
                self.move_branch(&self.signed(export, head)?)?;
                self.attach()?;
            } else {
                self.move_branch(&self.signed(export, &tip)?)?;
                export.detach_at(head)?;
            }
        }
        faults::point("export-after-branch");
        export.copy_index_and_merge(state)?;
        self.keep(state)
    }

    /// Signing keys stay outside the sandbox, so if the user signs commits, each new one is made
    /// again here. Returns the copy of `head`.
    fn signed(&self, export: &PrivateRepoExporter, head: &CommitId) -> Result<CommitId> {
        let repo = &self.repo;
        let Some(sign) = repo.signing_flag()? else { return Ok(head.clone()) };
        let mut copies: BTreeMap<CommitId, CommitId> = BTreeMap::new();
        for commit in export.new_commits(head)? {
            let parents = repo.parents_of(&commit)?;
            let parents = parents.iter().map(|parent| copies.get(parent).unwrap_or(parent));
            let copy =
                repo.copy_commit(&commit, &repo.tree_of(&commit)?, parents)?.arg(sign).id()?;
            copies.insert(commit, copy);
        }
        Ok(copies.remove(head).unwrap_or_else(|| head.clone()))
    }

    fn is_attached(&self) -> bool {
        crate::repo::fast_ref_reads::branch_named_in(&self.entry).as_ref() == Some(&self.branch)
    }

    /// Whether `head`, on another branch or none, only adds new commits or the base to the task's.
    fn continues(
        &self,
        export: &PrivateRepoExporter,
        head: &CommitId,
        tip: &CommitId,
    ) -> Result<bool> {
        let base = self.repo.find_base(&self.base).unwrap_or_default();
        let added = self.repo.git("rev-list").arg(head).arg("--not").arg(tip).args(base).ids()?;
        let new = export.new_commits(head)?;
        Ok(self.repo.contains(head, tip)? && added.iter().all(|commit| new.contains(commit)))
    }
}

impl PrivateRepoExporter<'_> {
    fn git(&self, words: &str) -> Command {
        self.repo.real_git(self.git, words)
    }

    /// Copies its objects. `None` if it is broken, or holds objects that git refuses.
    fn fetch(&self, guard: &SandboxGuard, branch: &str) -> Result<Option<PrivateRepoState>> {
        let dir = &self.repo.dir;
        let mut file =
            tempfile::tempfile_in(&guard.spec.state).at("write in", &guard.spec.state)?;
        let output = guard
            .inside(self.git, &self.repo.worktree, SandboxPurpose::Export, "pack-objects")
            .args(["/bin/sh", "-c", include_str!("export.sh"), "sh"])
            .arg(dir)
            .args([branch, self.start.head.as_ref().map_or("", CommitId::as_str)])
            .output_to(file.try_clone().at("read", dir)?)?;
        match output.code {
            Some(0) => {}
            Some(BROKEN) => return Ok(None),
            _ => return Err(output.error()),
        }
        let Some(state) = PrivateRepoState::read(&mut file).at("read", dir)? else {
            return Ok(None);
        };
        let output =
            self.git("unpack-objects -q --strict").env("LC_ALL", "C").input_file(file).output()?;
        match output.code {
            Some(0) => self.copy_large_files(&dir.join("lfs/objects")).map(|()| Some(state)),
            Some(_) if !output.printed().contains("unable to") => Ok(None),
            _ => Err(output.error()),
        }
    }

    /// Git LFS hashes each one again as it stores it.
    fn copy_large_files(&self, dir: &Path) -> Result<()> {
        if dir.canonicalize().ok().as_deref() != Some(dir) {
            return Ok(());
        }
        let is_file = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_file());
        for path in files::children(dir) {
            if is_file(&path) {
                self.git("lfs clean").input_file(File::open(&path).at("read", &path)?).run()?;
            } else {
                self.copy_large_files(&path)?;
            }
        }
        Ok(())
    }

    /// Whether a person has committed in the worktree meanwhile. After a kill, HEAD may also be at
    /// the sandbox's commit already, or at a signed copy of it.
    fn has_moved_outside(&self, state: &PrivateRepoState) -> bool {
        let resolve = |name: &str| self.git("rev-parse --quiet --verify").arg(name).id().ok();
        let now = resolve("HEAD");
        let is_copy =
            |commit: &CommitId| resolve("HEAD^{tree}") == resolve(&format!("{commit}^{{tree}}"));
        now != self.start.head && !state.head.iter().chain(&state.tip).any(is_copy)
    }

    fn apply_to_submodule(&self, state: &PrivateRepoState) -> Result<()> {
        let mut reflog = state.reflog.clone();
        reflog.extend(self.start.head.clone().map(|start| (start, String::new())));
        let stashed = state.stash.iter().map(|entry| &entry.commit);
        self.keep_in_submodule(left_by_checkouts(&reflog).chain(stashed))?;
        let Some(head) = state.head.as_ref().filter(|_| !self.has_moved_outside(state)) else {
            return self.keep_in_submodule(state.head.iter());
        };
        // Not signed: the worktree's commits may link to it by this id.
        if state.head != self.start.head {
            self.detach_at(head)?;
        }
        self.copy_index_and_merge(state)
    }

    /// Gives each a ref, so that cleaning finds it.
    fn keep_in_submodule<'c>(&self, commits: impl Iterator<Item = &'c CommitId>) -> Result<()> {
        let update = |commit| format!("update refs/inspan/sandbox/{commit} {commit}\n");
        let updates: String = BTreeSet::from_iter(commits).into_iter().map(update).collect();
        self.git("update-ref --stdin").input(updates).run()
    }

    fn detach_at(&self, commit: &CommitId) -> Result<()> {
        self.git("update-ref --no-deref -m inspan HEAD").arg(commit).run()
    }

    fn copy_index_and_merge(&self, state: &PrivateRepoState) -> Result<()> {
        if let Some(tree) = &state.index {
            self.git("reset --quiet --no-refresh").arg(tree).args(["--", ":/"]).run()?;
            self.repo.ignore_foreign_gitlinks(self.git, self.all)?;
        }
        let file = |name| self.repo.real.join(name);
        match &state.merge_head {
            Some(commit) => fs::write(file("MERGE_HEAD"), format!("{commit}\n"))
                .at("write in", &self.repo.real)?,
            None => ["MERGE_HEAD", "MERGE_MODE", "MERGE_MSG"]
                .into_iter()
                .try_for_each(|name| files::remove(&file(name)))?,
        }
        Ok(())
    }

    /// Those that were made in the sandbox, parents first.
    fn new_commits(&self, head: &CommitId) -> Result<Vec<CommitId>> {
        self.git("rev-list --reverse --topo-order")
            .arg(head)
            .args(["--not", "--branches", "--remotes", "--tags"])
            .args(self.start.head.iter().chain(&self.start.merge_head))
            .ids()
    }
}

impl PrivateRepoState {
    /// Leaves `file` at the start of the pack. `None` if the script's output is not as it should be.
    fn read(file: &mut File) -> std::io::Result<Option<Self>> {
        file.rewind()?;
        let mut state = Self::default();
        let mut length = 0;
        for line in BufReader::new(file.try_clone()?.take(STATE_BYTES)).split(b'\n') {
            let line = line?;
            length += line.len() as u64 + 1;
            let line = String::from_utf8_lossy(&line);
            let Some((name, rest)) = line.split_once(' ') else {
                return file.seek(SeekFrom::Start(length)).map(|_| Some(state));
            };
            let (word, message) = rest.split_once(' ').unwrap_or((rest, ""));
            let is_id =
                [40, 64].contains(&word.len()) && word.bytes().all(|b| b.is_ascii_hexdigit());
            let id = is_id.then(|| CommitId(word.to_owned()));
            match name {
                "on" => state.on = word.to_owned(),
                "head" => state.head = id,
                "tip" => state.tip = id,
                "merge" => state.merge_head = id,
                "index" => state.index = id,
                "stash" => {
                    let message = message.to_owned();
                    state.stash.extend(id.map(|commit| StashEntry { commit, message }));
                }
                "visited" => state.reflog.extend(id.map(|commit| (commit, message.to_owned()))),
                _ => break,
            }
        }
        Ok(None)
    }
}
