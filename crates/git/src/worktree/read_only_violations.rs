//! Finding out what a check, or an agent that may only read, changed in a worktree.

use std::fs;
use std::path::Path;

use inspan_sys::{IoContext, files};

use crate::Result;
use crate::command::shown;
use crate::worktree::Worktree;

/// What a check did to a worktree.
pub struct ChangesByCheck {
    pub changed: Vec<String>,
    pub moved: Vec<String>,
}

impl Worktree {
    /// Lists the tracked files that a run changed. Untracked files that it left are moved under
    /// `aside`, so that they are neither committed nor lost.
    pub fn inspect(&self, aside: &Path) -> Result<ChangesByCheck> {
        if !self.is_linked() {
            return Ok(ChangesByCheck {
                changed: vec!["the worktree itself".into()],
                moved: Vec::new(),
            });
        }
        let status = self.status()?;
        let mut changed = shown(&status.changed);
        let branch = status.branch.as_deref().unwrap_or_default();
        if status.head.as_ref() != Some(&self.tree.head) || branch != self.branch {
            changed.push("HEAD".to_owned());
        }
        for path in &status.untracked {
            let from = self.path().join(path);
            let to = aside.join(path);
            files::private_dir(to.parent().unwrap_or(aside))?;
            files::remove(&to)?;
            let copy_over = |_| fs::copy(&from, &to).and_then(|_| fs::remove_file(&from));
            fs::rename(&from, &to).or_else(copy_over).at("move", &from)?;
        }
        Ok(ChangesByCheck { changed, moved: shown(&status.untracked) })
    }
}
