//! A repository's manifests, workflows and scripts. Lines of `====` separate the files, and the first
//! line of each is its path.

use std::collections::BTreeMap;

use inspan_setup::{LockFilePolicy, ProjectFileSource};

struct Files<'a>(BTreeMap<&'a str, &'a str>);

impl ProjectFileSource for Files<'_> {
    fn names(&self, dir: &str) -> Vec<String> {
        let prefix = if dir == "." { String::new() } else { format!("{dir}/") };
        let below = self.0.keys().filter_map(|path| path.strip_prefix(&prefix)?.split('/').next());
        below.map(str::to_owned).collect()
    }

    fn bytes(&self, path: &str) -> Option<Vec<u8>> {
        self.0.get(path).map(|text| text.as_bytes().to_vec())
    }
}

pub(crate) fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let files = Files(text.split("\n====\n").filter_map(|file| file.split_once('\n')).collect());
    inspan_setup::detect(&files, LockFilePolicy::Keep);
    inspan_setup::propose_check(&files);

    let paths: Vec<String> = files.0.keys().map(ToString::to_string).collect();
    let read = |path: &str| files.0.get(path).map(ToString::to_string);
    inspan_forge::deploying_workflows("main", &paths, None, &read);
    inspan_forge::pull_request_workflows(&paths, &read);
}
