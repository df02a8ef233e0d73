//! Three real public projects, which `cargo xtask projects` and the benchmark fetch beforehand.

use std::path::Path;

use crate::TestHome;
use crate::registry_mirror::RegistryMirror;

/// Names the directory that holds each project, the `mirror` of their dependencies, and `tools`.
pub const VARIABLE: &str = "INSPAN_E2E_PROJECTS";

#[derive(Clone, Copy)]
pub struct Project {
    pub name: &'static str,
    pub version: &'static str,
    /// The contents of its `.gitignore`, which the published package leaves out.
    pub ignored: &'static str,
}

/// With a src layout.
pub const PYTHON: Project =
    Project { name: "itsdangerous", version: "2.2.0", ignored: ".venv/\n__pycache__/\n" };
/// With husky, whose `pre-commit` hook runs the tests.
pub const JAVASCRIPT: Project = Project {
    name: "pino-abstract-transport",
    version: "3.0.0",
    ignored: "node_modules\ncoverage*\npackage-lock.json\n",
};
pub const RUST: Project =
    Project { name: "serde_urlencoded", version: "0.7.1", ignored: "target\nCargo.lock\n" };

impl TestHome {
    /// Makes each project a repository of its own name, and serves their dependencies.
    pub fn add_projects(&self, fetched: &Path, projects: &[Project]) {
        self.link_toolchains();
        self.link("ruff", &fetched.join("tools/bin/ruff"));
        RegistryMirror(fetched.join("mirror")).serve(self);
        for Project { name, ignored, .. } in projects {
            self.sh(&format!("cp -R '{}' $ROOT", fetched.join(name).display()));
            self.write(&format!("{name}/.gitignore"), ignored);
            self.sh(&format!(
                "cd $ROOT/{name}; git init -qb main; git add .; git commit -qm start"
            ));
        }
    }
}
