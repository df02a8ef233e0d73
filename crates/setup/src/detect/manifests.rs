//! Reading a project's manifests.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use inspan_sys::files;

/// The most of a manifest that is read.
pub const MANIFEST_BYTES: u64 = 1 << 20;

/// A project's files, as a commit or a directory has them.
pub trait ProjectFileSource {
    /// What a directory holds. The root is `.`.
    fn names(&self, dir: &str) -> Vec<String>;
    fn bytes(&self, path: &str) -> Option<Vec<u8>>;
}

pub struct Directory<'a>(pub &'a Path);

impl ProjectFileSource for Directory<'_> {
    fn names(&self, dir: &str) -> Vec<String> {
        let children = files::children(&self.0.join(dir));
        children.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
    }

    fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let file = File::open(self.0.join(path)).ok()?;
        file.take(MANIFEST_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
    }
}

/// Reads only the files that the root's listing shows, because each read starts a git process.
pub(super) struct RootFileReader<'a> {
    project: &'a dyn ProjectFileSource,
    names: Vec<String>,
}

impl<'a> RootFileReader<'a> {
    pub(super) fn of(project: &'a dyn ProjectFileSource) -> Self {
        Self { project, names: project.names(".") }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    pub(super) fn names(&self, dir: &str) -> Vec<String> {
        match dir {
            "." => self.names.clone(),
            _ if dir.split('/').next().is_some_and(|top| self.has(top)) => self.project.names(dir),
            _ => Vec::new(),
        }
    }

    /// Empty if there is no such file.
    pub(super) fn text(&self, name: &str) -> String {
        let bytes = self.has(name).then(|| self.project.bytes(name)).flatten().unwrap_or_default();
        encoding_rs::UTF_8.decode(&bytes).0.into_owned()
    }
}
