//! Short names for repositories and files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use inspan_core::text;
use inspan_protocol::board::Board;
use itertools::Itertools;

/// The last part of a path, used to name a repository or an attachment.
pub fn file_name(path: &Path) -> String {
    text::one_line(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy())
}

/// The repositories that are shown together.
#[derive(Default)]
pub struct RepoNames<'a>(BTreeSet<&'a Path>);

impl<'a> FromIterator<&'a PathBuf> for RepoNames<'a> {
    fn from_iter<I: IntoIterator<Item = &'a PathBuf>>(paths: I) -> Self {
        Self(paths.into_iter().map(PathBuf::as_path).collect())
    }
}

impl<'a> RepoNames<'a> {
    pub(crate) fn of_board(board: &'a Board) -> Self {
        let rows = board.groups.iter().flat_map(|group| &group.tasks);
        let of_rows = rows.flat_map(|row| &row.task.repos).map(|repo| &repo.path);
        board.asks.iter().flat_map(|ask| &ask.repos).chain(of_rows).collect()
    }

    pub fn name(&self, path: &Path) -> String {
        text::short_path(path, self.0.iter().copied())
    }

    pub fn list<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> String {
        paths.into_iter().map(|path| self.name(path)).join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repositories_of_the_same_name_are_told_apart_by_their_parents() {
        let paths = ["/src/shop/api", "/src/blog/api", "/src/web"].map(PathBuf::from);
        assert_eq!(RepoNames::from_iter(&paths).list(&paths), "shop/api, blog/api, web");
    }
}
