//! A person's comments on lines of a task's work.

use inspan_core::review::ReviewComment;
use inspan_core::{Task, UserError, input_limits, text};
use inspan_git::Git;
use inspan_protocol::api::Comment;

use super::Intake;
use crate::workspace_paths::path_prefix;

/// A longer file is taken to have any line.
const BYTES_READ: u64 = 4 << 20;

impl Intake {
    /// Turns a person's comments into findings. Each must name a file that the work has.
    pub(super) fn remarks(
        &self,
        task: &Task,
        comments: Vec<Comment>,
    ) -> Result<Vec<ReviewComment>, UserError> {
        if comments.len() > input_limits::FINDINGS {
            return Err(UserError::bad_input(
                "the comments are over the limit of 100",
                "send the most important first",
            ));
        }
        let git = self.sandboxes.git(task)?;
        let remark = |Comment { file, line, end_line, removed, text }| {
            input_limits::check_word("a comment", &text)?;
            let file: String = file.trim_start_matches("./").to_owned();
            let last = end_line.or(line).unwrap_or(0) as usize;
            if line == Some(0) || file.is_empty() || !has_lines(&git, task, &file, last) {
                let place = format!(
                    "{}{}",
                    text::subject(&file),
                    end_line.or(line).map(|line| format!(":{line}")).unwrap_or_default()
                );
                let remedy = format!(
                    "name a file as `inspan diff {} --stat` does, and one of its lines",
                    task.id
                );
                return Err(UserError::bad_input(
                    format!("the work of task {} has no {place}", task.id),
                    remedy,
                ));
            }
            if end_line.is_some() && (line.is_none() || end_line < line) {
                let message = format!("a range in {} ends before it starts", text::subject(&file));
                return Err(UserError::bad_input(message, "give its first line first"));
            }
            let end_line = end_line.filter(|_| end_line != line);
            let removed = removed && line.is_some();
            Ok(ReviewComment {
                title: text,
                file: Some(file),
                line,
                end_line,
                removed,
                blocking: true,
            })
        };
        comments.into_iter().map(remark).collect()
    }
}

/// Looks at both the task's head and its base. With no workspace to look in, any file passes.
fn has_lines(git: &Git, task: &Task, file: &str, count: usize) -> bool {
    let Some(workspace) = &task.workspace else { return true };
    let mut trees = workspace.trees.iter().zip(&task.spec.repos).enumerate();
    trees.any(|(index, (tree, source))| {
        let Some(path) = file.strip_prefix(&path_prefix(workspace, index)) else { return false };
        let is_long_enough = |bytes: Vec<u8>| {
            bytes.len() as u64 == BYTES_READ
                || bytes.split_inclusive(|byte| *byte == b'\n').count() >= count
        };
        let is_in = |commit| {
            git.repo(source)
                .file_at(commit, path, BYTES_READ)
                .is_ok_and(|file| file.is_some_and(is_long_enough))
        };
        is_in(&tree.head) || is_in(&tree.base_commit)
    })
}
