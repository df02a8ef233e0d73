//! Writing files so that a crash leaves the old or the new, and reading them as people save them.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use crate::{At, IoError, random_token};

/// Makes a directory and its parents, open to the owner alone.
pub fn private_dir(path: &Path) -> Result<(), IoError> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at("create", path)
}

/// Opens an owner-only file for appending.
pub fn append(path: &Path) -> Result<File, IoError> {
    File::options().append(true).create(true).mode(0o600).open(path).at("open", path)
}

/// A file that has no name, and where it can, no place on a disk.
pub fn scratch() -> Result<File, IoError> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::memfd_create("inspan", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile().at("make a file in", std::env::temp_dir())
}

/// Replaces a file, through any symlink, whole and durably. A new file is owner-only.
pub fn replace(path: &Path, contents: &[u8]) -> Result<(), IoError> {
    let path = &resolve(path);
    let staged = with_suffix(path, &format!(".{}.tmp", random_token()));
    let written = append(&staged).and_then(|mut file| {
        if let Ok(old) = fs::metadata(path) {
            file.set_permissions(old.permissions()).at("write", path)?;
        }
        file.write_all(contents).and_then(|()| file.sync_all()).at("write", path)?;
        fs::rename(&staged, path).at("write", path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&staged);
    }
    written.and_then(|()| sync_parent(path))
}

/// Makes a file's name as durable as its contents.
pub fn sync_parent(path: &Path) -> Result<(), IoError> {
    let parent = path.parent().unwrap_or(path);
    File::open(parent).and_then(|directory| directory.sync_all()).at("flush", parent)
}

/// `path`, with a leading `~` standing for `home`.
pub fn under_home(path: &Path, home: Option<&Path>) -> PathBuf {
    let rest = path.strip_prefix("~").ok().zip(home);
    rest.map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Removes a file or a whole directory, read-only parts too. It follows no symlink, and is content
/// if there is nothing there.
pub fn remove(path: &Path) -> Result<(), IoError> {
    let removed = match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(error) => Err(error),
    };
    let absent = [io::ErrorKind::NotFound, io::ErrorKind::NotADirectory];
    removed.or_else(|e| if absent.contains(&e.kind()) { Ok(()) } else { Err(e) }).at("remove", path)
}

fn make_writable(directory: &Path) {
    let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
    for child in children(directory) {
        if child.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            make_writable(&child);
        }
    }
}

/// What a directory holds; nothing if it cannot be read.
pub fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The one spelling of a path, which need not exist: absolute, and free of symlinks and `..`.
pub fn resolve(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        // A dangling link leads to where its file will be.
        for _ in 0..MOST_LINKS {
            let Ok(target) = fs::read_link(&resolved) else { break };
            resolved.pop();
            resolved.push(target);
        }
        resolved = fs::canonicalize(&resolved).unwrap_or(resolved);
    }
    resolved
}

/// Finds a program as a shell with this `PATH` would.
pub fn find_program(name: &str, path: Option<&OsStr>) -> Option<PathBuf> {
    let runnable = |file: &PathBuf| {
        file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    if name.contains('/') {
        return Some(PathBuf::from(name)).filter(runnable);
    }
    std::env::split_paths(path?).map(|directory| directory.join(name)).find(runnable)
}

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("it is too large")]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotText { line: usize },
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// Reads text of at most `limit` bytes. A byte order mark, UTF-16, CRLF and CR leave no trace.
pub fn read_text(source: impl Read, limit: usize) -> Result<String, TextError> {
    // UTF-16 with CRLF takes up to four bytes for each that counts.
    let most = limit * 4 + 2;
    let mut bytes = Vec::new();
    source.take(most as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > most {
        return Err(TextError::TooLarge);
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text =
        if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };
    let bad = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER);
    match bad {
        Some(at) => Err(TextError::NotText { line: text[..at].matches('\n').count() + 1 }),
        None if text.len() > limit => Err(TextError::TooLarge),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["é\nb".as_bytes(), "é\rb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), &utf16]
        {
            assert_eq!(read_text(saved, 4).unwrap(), "é\nb");
        }
        assert!(matches!(read_text(&b"a\n\xe9"[..], 9), Err(TextError::NotText { line: 2 })));
        assert!(matches!(read_text(io::repeat(b'a'), 9), Err(TextError::TooLarge)));
    }

    #[test]
    fn a_path_has_one_spelling_even_before_it_exists() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        fs::create_dir(root.join("real")).unwrap();
        symlink("real", root.join("link")).unwrap();
        symlink("real/later", root.join("dangling")).unwrap();
        assert_eq!(resolve(&root.join("link/./a/../b/")), root.join("real/b"));
        assert_eq!(resolve(&root.join("dangling")), root.join("real/later"));
    }
}
