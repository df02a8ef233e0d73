//! npm, pnpm, yarn and bun.

use serde_json::Value;

use super::{LockFilePolicy, RootFileReader, SetupStep};

/// Each manager's lock files. Where a project has those of several, the first counts.
const LOCKS: [(&str, &str); 6] = [
    ("pnpm", "pnpm-lock.yaml"),
    ("yarn", "yarn.lock"),
    ("bun", "bun.lock"),
    ("bun", "bun.lockb"),
    ("npm", "package-lock.json"),
    ("npm", "npm-shrinkwrap.json"),
];
const DEPENDENCY_KEYS: [&str; 5] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "workspaces"];

pub(super) struct Package {
    /// `Null` if it cannot be read.
    pub(super) json: Value,
    pub(super) manager: &'static str,
    /// The one that the project has, or else the one that its manager would write.
    lock: &'static str,
}

impl Package {
    pub(super) fn of(root: &RootFileReader) -> Option<Self> {
        if !root.has("package.json") {
            return None;
        }
        let json: Value = serde_json::from_str(&root.text("package.json")).unwrap_or_default();
        let stated = json["packageManager"].as_str().and_then(|text| text.split('@').next());
        let stated = stated.or(root.has("pnpm-workspace.yaml").then_some("pnpm"));
        let mut candidates =
            LOCKS.into_iter().filter(|(name, _)| stated.is_none_or(|own| own == *name));
        let locked = candidates.find(|(_, lock)| root.has(lock));
        let named = LOCKS.into_iter().find(|(name, _)| stated == Some(*name));
        let (manager, lock) = locked.or(named).unwrap_or(("npm", "package-lock.json"));
        Some(Self { json, manager, lock })
    }

    /// True if `package.json` cannot be parsed, so that the package manager reports the error.
    fn needs_install(&self, root: &RootFileReader) -> bool {
        let is_filled = |value: &Value| {
            value.is_array() || value.as_object().is_some_and(|entries| !entries.is_empty())
        };
        !self.json.is_object()
            || root.has("pnpm-workspace.yaml")
            || DEPENDENCY_KEYS.iter().any(|key| is_filled(&self.json[key]))
    }

    fn is_modern_yarn(&self, root: &RootFileReader) -> bool {
        let stated = self.json["packageManager"].as_str();
        stated.map_or(root.has(".yarnrc.yml"), |version| !version.starts_with("yarn@1."))
    }
}

pub(super) fn step(root: &RootFileReader, locks: LockFilePolicy) -> Option<SetupStep> {
    let package = Package::of(root).filter(|package| package.needs_install(root))?;
    // The commands that would delete `node_modules` first, such as `npm ci`, would undo a warm start.
    let (command, to_keep, to_update) = match package.manager {
        "pnpm" => (
            "pnpm install --prod=false --config.confirmModulesPurge=false",
            "--frozen-lockfile",
            "--no-frozen-lockfile",
        ),
        "yarn" if package.is_modern_yarn(root) => ("yarn install", "--immutable", "--no-immutable"),
        "yarn" => ("yarn install --production=false --non-interactive", "--pure-lockfile", ""),
        "bun" => ("bun install", "--no-save", ""),
        _ => ("npm install --include=dev --no-audit --no-fund", "--no-save", ""),
    };
    let keeps = locks == LockFilePolicy::Keep && root.has(package.lock);
    let command = format!("run {command} {}", if keeps { to_keep } else { to_update });
    Some(SetupStep::new(root, package.manager, package.lock, vec![command.trim_end().to_owned()]))
}
