//! uv, poetry and pip. Each installs into `.venv`, with the project itself editable.

use toml_edit::{DocumentMut, Item, Value};

use super::{LockFilePolicy, RootFileReader, SetupStep};

/// The extras, groups and requirements files that hold what tests and linters need.
const FOR_DEVELOPMENT: [&str; 6] = ["dev", "development", "lint", "testing", "tests", "test"];
/// The user's own environment may be active, and must not be installed into.
const DEACTIVATE_ENVIRONMENT: &str = "unset VIRTUAL_ENV CONDA_PREFIX";
const MAKE_VENV: &str = "[ -x .venv/bin/python ] || run python3 -m venv --clear .venv";
const PIP: &str = ".venv/bin/python -m pip install --disable-pip-version-check --no-input";

struct Manifest<'a> {
    root: &'a RootFileReader<'a>,
    /// `None` if `pyproject.toml` cannot be parsed.
    pyproject: Option<DocumentMut>,
}

pub(super) fn step(root: &RootFileReader, locks: LockFilePolicy) -> Option<SetupStep> {
    let manifest = Manifest { root, pyproject: root.text("pyproject.toml").parse().ok() };
    let (mut step, installer) = match manager(root) {
        "uv" => (manifest.uv(locks), "uv pip install --python .venv"),
        "poetry" => (manifest.poetry(locks), PIP),
        _ => (manifest.pip()?, PIP),
    };
    step.commands.insert(0, DEACTIVATE_ENVIRONMENT.to_owned());
    // A pytest that is installed elsewhere would not see what is in `.venv`.
    if uses_pytest(root) {
        step.commands.push(format!("[ -x .venv/bin/pytest ] || run {installer} pytest"));
    }
    Some(step)
}

pub(super) fn manager(root: &RootFileReader) -> &'static str {
    if root.has("uv.lock") {
        "uv"
    } else if root.has("poetry.lock") || root.text("pyproject.toml").contains("[tool.poetry") {
        "poetry"
    } else {
        "pip"
    }
}

pub(super) fn uses_pytest(root: &RootFileReader) -> bool {
    let is_test = |name: &String| {
        name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
    };
    let has_tests = |dir: &str| root.names(dir).iter().any(is_test);
    let mut packages = root.names(".").into_iter().filter(|name| !name.contains('.'));
    let configs = ["pyproject.toml", "setup.cfg", "tox.ini"];
    root.has("pytest.ini")
        || root.has("conftest.py")
        || configs.iter().any(|name| root.text(name).contains("pytest"))
        || [".", "tests", "test"].into_iter().any(has_tests)
        || packages.any(|package| has_tests(&format!("{package}/tests")))
}

impl Manifest<'_> {
    fn get(&self, keys: &[&str]) -> Option<&Item> {
        keys.iter().try_fold(self.pyproject.as_ref()?.as_item(), |item, key| item.get(key))
    }

    /// `flag NAME` for each development extra or group that the table has.
    fn flags(&self, flag: &str, table: &[&str]) -> String {
        self.names_in(table).map(|name| format!(" {flag} {name}")).collect()
    }

    fn names_in(&self, table: &[&str]) -> impl Iterator<Item = &'static str> {
        let table = self.get(table);
        FOR_DEVELOPMENT
            .into_iter()
            .filter(move |name| table.is_some_and(|found| found.get(name).is_some()))
    }

    fn uv(&self, locks: LockFilePolicy) -> SetupStep {
        let command = format!(
            "run env UV_PROJECT_ENVIRONMENT=.venv uv sync --inexact{}{}{}{}",
            if locks == LockFilePolicy::Keep { " --frozen" } else { "" },
            self.get(&["tool", "uv", "workspace"]).map_or("", |_| " --all-packages"),
            self.flags("--extra", &["project", "optional-dependencies"]),
            self.flags("--group", &["dependency-groups"]),
        );
        SetupStep::new(self.root, "uv", "uv.lock", vec![command])
    }

    fn poetry(&self, locks: LockFilePolicy) -> SetupStep {
        let mut commands = vec![
            "export POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true".to_owned(),
        ];
        if locks == LockFilePolicy::Update && self.root.has("poetry.lock") {
            // Poetry 2 has no `--no-update`, and keeps the locked versions without it.
            commands.push("poetry lock --no-update 2>/dev/null || run poetry lock".to_owned());
        }
        commands.push(format!(
            "run poetry install --no-interaction{}{}{}",
            self.flags("--extras", &["project", "optional-dependencies"]),
            self.flags("--extras", &["tool", "poetry", "extras"]),
            self.flags("--with", &["tool", "poetry", "group"]),
        ));
        SetupStep::new(self.root, "poetry", "poetry.lock", commands)
    }

    /// Files that pin versions may disagree, so each is installed by itself. The project comes last,
    /// to replace any copy of it that they name.
    fn pip(&self) -> Option<SetupStep> {
        let files = self.requirements_files().into_iter().map(|file| format!("-r {file}"));
        let mut last = Vec::new();
        self.names_in(&["dependency-groups"])
            .for_each(|name| self.expand_group(name, 0, &mut last));
        let is_package = self.root.has("setup.py")
            || self.pyproject.is_none()
            || ["project", "build-system"].iter().any(|table| self.get(&[table]).is_some());
        if is_package {
            let extras = self.extras().join(",");
            let project = if extras.is_empty() { ".".to_owned() } else { format!(".[{extras}]") };
            last.extend(["-e".to_owned(), project]);
        }
        let last =
            shlex::try_join(last.iter().map(String::as_str)).ok().filter(|line| !line.is_empty());
        let installs = files.chain(last).map(|arguments| format!("run {PIP} {arguments}"));
        let commands: Vec<String> = [MAKE_VENV.to_owned()].into_iter().chain(installs).collect();
        let step = SetupStep { manager: "pip", program: "python3", unwanted_lock: None, commands };
        (step.commands.len() > 1).then_some(step)
    }

    fn requirements_files(&self) -> Vec<String> {
        let in_folder = self.root.names("requirements");
        let mut files =
            Vec::from_iter(self.root.has("requirements.txt").then(|| "requirements.txt".into()));
        for name in ["base"].into_iter().chain(FOR_DEVELOPMENT) {
            let at_root = ["-", "_"].into_iter().flat_map(|joint| {
                [format!("requirements{joint}{name}.txt"), format!("{name}{joint}requirements.txt")]
            });
            files.extend(at_root.filter(|file| self.root.has(file)));
            if in_folder.contains(&format!("{name}.txt")) {
                files.push(format!("requirements/{name}.txt"));
            }
        }
        files
    }

    /// `setup.py` cannot be parsed, so every extra that it may declare is requested. pip only warns
    /// of an extra that does not exist.
    fn extras(&self) -> Vec<&'static str> {
        let declared: Vec<_> = self.names_in(&["project", "optional-dependencies"]).collect();
        let older = self.root.text("setup.py") + &self.root.text("setup.cfg");
        let words: Vec<&str> = older.split(|letter: char| !letter.is_alphanumeric()).collect();
        let may_be_declared = |name: &&str| words.contains(&"extras") && words.contains(name);
        FOR_DEVELOPMENT
            .into_iter()
            .filter(|name| declared.contains(name) || may_be_declared(name))
            .collect()
    }

    /// Only the newest pips read dependency groups themselves.
    fn expand_group(&self, name: &str, depth: usize, requirements: &mut Vec<String>) {
        const MAX_DEPTH: usize = 4;
        let group = self.get(&["dependency-groups", name]).and_then(Item::as_array);
        for entry in group.into_iter().flatten() {
            let included = entry.as_inline_table().and_then(|table| table.get("include-group"));
            if let Some(other) = included.and_then(Value::as_str)
                && depth < MAX_DEPTH
            {
                self.expand_group(other, depth + 1, requirements);
            }
            let is_new = |text: &String| !text.starts_with('-') && !requirements.contains(text);
            let requirement = entry.as_str().map(str::to_owned).filter(is_new);
            requirements.extend(requirement);
        }
    }
}
