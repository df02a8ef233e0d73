//! Comparing two revisions of a task's work.

use inspan_core::CommitId;

use crate::{Repo, Result};

/// How the lines of one file have moved between two commits.
pub struct LineMap {
    /// For each hunk, its first line and its length: before, and after.
    hunks: Vec<[(u32, u32); 2]>,
}

impl Repo {
    /// The tree that `head`, which is built on `base`, would have on `new_base`. Conflicts are left in
    /// the files, so a diff from this tree shows how they were resolved.
    pub fn tree_on(&self, head: &CommitId, base: &CommitId, new_base: &CommitId) -> Result<String> {
        if base == new_base {
            return Ok(head.to_string());
        }
        // With this parent, the merge has `base` as its ancestor even if the base was rewritten.
        let onto = self.commit_tree(&self.tree_of(new_base)?, [base], "").id()?;
        let merge = self.git("merge-tree --write-tree --no-messages").env("GIT_ATTR_SOURCE", &onto);
        let output = merge.args([&onto, head]).output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        printed.lines().next().map(str::to_owned).ok_or_else(|| output.error())
    }

    pub fn line_map(&self, from: &str, to: &str, path: &str) -> Result<LineMap> {
        let diff =
            self.git("--literal-pathspecs diff-tree -r --patch -U0").args([from, to, "--", path]);
        Ok(LineMap::read(&String::from_utf8_lossy(&diff.bytes()?)))
    }
}

impl LineMap {
    fn read(patch: &str) -> Self {
        let range = |word: &str| {
            let (start, length) = word[1..].split_once(',').unwrap_or((&word[1..], "1"));
            let (start, length): (u32, u32) = start.parse().ok().zip(length.parse().ok())?;
            // An empty range names the line before it.
            Some((start + u32::from(length == 0), length))
        };
        let hunk = |line: &str| {
            let mut words = line.strip_prefix("@@ ")?.split(' ');
            Some([range(words.next()?)?, range(words.next()?)?])
        };
        Self { hunks: patch.lines().filter_map(hunk).collect() }
    }

    /// Where a line is now. One that was changed is at what replaced it.
    pub fn moved(&self, line: u32) -> u32 {
        match self.hunks.iter().rfind(|[(start, _), _]| *start <= line) {
            Some([(old, old_length), (new, new_length)]) if line < old + old_length => {
                new + (line - old).min(new_length.saturating_sub(1))
            }
            Some([(old, old_length), (new, new_length)]) => {
                line - (old + old_length) + new + new_length
            }
            None => line,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_follows_what_is_added_changed_and_removed_above_it() {
        let map =
            super::LineMap::read("@@ -1,0 +2,2 @@\n+a\n+b\n@@ -4,2 +6 @@\n@@ -8 +8,0 @@ fn x\n");
        assert_eq!([1, 2, 4, 5, 6, 8, 9].map(|line| map.moved(line)), [1, 4, 6, 6, 7, 9, 9]);
    }
}
