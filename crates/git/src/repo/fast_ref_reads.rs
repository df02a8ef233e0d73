//! Reading branches straight from the files of an ordinary repository. Adding and starting a task
//! reads several, and starting a git for each would add milliseconds to the start time that the
//! benchmark measures.
//!
//! Each function returns `None` for anything unusual, and the caller then asks git.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::process;

/// git searches a longer list of packed refs faster than it is read here.
const PACKED_BYTES: u64 = 256 << 10;

/// The git directory of a main checkout of the user's own, whose top is `dir`.
pub(crate) fn git_dir(dir: &Path) -> Option<PathBuf> {
    let git_dir = dir.canonicalize().ok()?.join(".git");
    let is_own = |path: &Path| {
        path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == process::user())
    };
    let is_complete = git_dir.join("objects").is_dir() && !git_dir.join("commondir").exists();
    (is_own(&git_dir)
        && is_own(git_dir.parent()?)
        && is_complete
        && branch(&git_dir).is_some()
        && git_dir.to_str().is_some())
    .then_some(git_dir)
}

/// The branch that is checked out.
pub(crate) fn branch(git_dir: &Path) -> Option<String> {
    // The branch may itself be a symbolic ref, which only git resolves.
    branch_named_in(git_dir).filter(|name| tip(git_dir, name).is_some())
}

/// The branch that a git directory's HEAD names.
pub(crate) fn branch_named_in(git_dir: &Path) -> Option<String> {
    let head = fs::read_to_string(git_dir.join("HEAD")).ok()?;
    Some(head.strip_prefix("ref: refs/heads/")?.strip_suffix('\n')?.to_owned())
}

/// Whether the name is certainly valid for a branch. Others are left to git.
pub(crate) fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.split('/').all(is_part)
}

/// `Some(None)` if there is no such branch.
pub(crate) fn tip(git_dir: &Path, name: &str) -> Option<Option<CommitId>> {
    let commit = |id: &str| {
        let is_id = [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| Some(CommitId(id.to_owned())))
    };
    // The loose one comes first: git packs a ref before it removes that.
    match fs::read_to_string(heads(git_dir, name)?.join(name)) {
        Ok(loose) => commit(loose.trim_end()),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let packed = packed(git_dir)?;
            branches(&packed)
                .find(|(_, branch)| *branch == name)
                .map_or(Some(None), |(id, _)| commit(id))
        }
        Err(_) => None,
    }
}

/// Whether no branch has this name, or one above or below it. False if only git can tell.
pub(crate) fn is_free(git_dir: &Path, name: &str) -> bool {
    let is_absent = |heads: PathBuf| {
        heads.join(name).symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    };
    heads(git_dir, name).is_some_and(is_absent)
        && packed(git_dir)
            .is_some_and(|packed| branches(&packed).all(|(_, other)| !clash(name, other)))
}

/// Whether two branches cannot both exist: they are the same, or one is below the other.
pub(crate) fn clash(a: &str, b: &str) -> bool {
    Path::new(a).starts_with(b) || Path::new(b).starts_with(a)
}

/// On other systems than Linux, file names may ignore case.
fn heads(git_dir: &Path, name: &str) -> Option<PathBuf> {
    let heads = git_dir.join("refs/heads");
    (cfg!(target_os = "linux") && is_name(name) && heads.is_dir()).then_some(heads)
}

fn packed(git_dir: &Path) -> Option<String> {
    let path = git_dir.join("packed-refs");
    match path.metadata() {
        Ok(found) if found.len() > PACKED_BYTES => None,
        Ok(_) => fs::read_to_string(path).ok(),
        Err(error) => (error.kind() == ErrorKind::NotFound).then(String::new),
    }
}

/// The commit and the name of each branch.
fn branches(packed: &str) -> impl Iterator<Item = (&str, &str)> {
    packed.lines().filter_map(|line| line.split_once(" refs/heads/"))
}
