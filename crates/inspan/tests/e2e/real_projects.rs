//! A night's queue on three real projects, with no config but `inspan init`. `cargo xtask projects`
//! runs these, and CI does not.

use std::path::PathBuf;
use std::time::Instant;

use inspan_testkit::mock_model::Reply;
use inspan_testkit::public_projects::{JAVASCRIPT, PYTHON, Project, RUST, VARIABLE};
use inspan_testkit::{Terminal, assert_has};
use serde_json::{Value, json};

use crate::morning;
use crate::rig::Rig;

/// What the model does in one project.
struct Work {
    project: Project,
    /// Each command, and something that it must print.
    right: &'static [(&'static str, &'static str)],
    wrong: &'static str,
    /// What the tests print for the wrong change.
    complaint: &'static str,
}

const IN_PYTHON: Work = Work {
    project: PYTHON,
    right: &[
        ("python -c 'import itsdangerous; print(itsdangerous.__file__)'", "/workspaces/"),
        (r#"echo "VALUE = $INSPAN_TASK" > src/itsdangerous/extra_$INSPAN_TASK.py"#, ""),
        ("pytest -q -k 'signer and not timed'", " passed"),
        ("ruff check --no-fix src/itsdangerous/extra_$INSPAN_TASK.py", "All checks passed"),
        ("git status --short && git add -A && git diff --cached --stat", "1 file changed"),
        ("git commit -m 'Add a value' && git log --oneline -2", "Add a value"),
    ],
    wrong: r#"sed -i 's/rstrip(b"=")/rstrip(b"A")/' src/itsdangerous/encoding.py"#,
    complaint: " failed",
};
const IN_JAVASCRIPT: Work = Work {
    project: JAVASCRIPT,
    right: &[
        (r#"echo "module.exports = $INSPAN_TASK" > extra-$INSPAN_TASK.js"#, ""),
        ("node -e \"console.log(typeof require('.'))\"", "function"),
        ("npm test", "pass 29"),
        ("git status --short && git add -A && git diff --cached --stat", "1 file changed"),
        // The hook runs the tests.
        ("git commit -m 'Add a value'", "standard | snazzy"),
    ],
    wrong: "sed -i 's/stream.lastTime = value.time/stream.lastTime = 0/' index.js",
    complaint: "AssertionError",
};
const IN_RUST: Work = Work {
    project: RUST,
    right: &[
        (
            r##"echo '#[test] fn one() { assert!(serde_urlencoded::to_string([("a", 1)]).is_ok()) }' > tests/extra_$INSPAN_TASK.rs"##,
            "",
        ),
        ("cargo test --test extra_$INSPAN_TASK", "1 passed"),
        ("git status --short && git add -A && git diff --cached --stat", "1 file changed"),
        ("git commit -m 'Add a test' && git log --oneline -2", "Add a test"),
    ],
    wrong: r#"sed -i 's/{ "true" } else/{ "yes" } else/' src/ser/part.rs"#,
    complaint: "FAILED",
};

impl Work {
    /// In the prompt, and in the output of each command, for the model to go on from.
    fn marker(&self, step: usize) -> &'static str {
        format!("{}-step-{step}", self.project.name).leak()
    }

    fn wrong_marker(&self) -> &'static str {
        format!("{}-wrong", self.project.name).leak()
    }

    fn rules(&self) -> Vec<(&'static str, Reply)> {
        let step = |(index, (command, _)): (usize, &(&str, &str))| {
            (
                self.marker(index),
                Reply::Shell(format!("{command} && echo {}", self.marker(index + 1))),
            )
        };
        let wrong = (self.wrong_marker(), Reply::bash(self.wrong));
        self.right.iter().enumerate().map(step).chain([wrong]).collect()
    }

    fn add(&self, rig: &Rig, marker: &str) -> u32 {
        rig.add(marker, &format!("--repo $ROOT/{} --title work --auto-land", self.project.name))
    }
}

/// The user has worked in each checkout, and adds the tasks with their editable install active.
fn rig(agent: &'static str, works: &[&Work]) -> Rig {
    with_projects(Rig::new(agent, Vec::new()), works)
}

fn with_projects(mut rig: Rig, works: &[&Work]) -> Rig {
    rig.model.script(works.iter().flat_map(|work| work.rules()).collect());
    let fetched = PathBuf::from(std::env::var_os(VARIABLE).expect("run by `cargo xtask projects`"));
    let projects: Vec<Project> = works.iter().map(|work| work.project).collect();
    rig.add_projects(&fetched, &projects);
    // This is the default, which the tests otherwise change.
    rig.configure("sandbox_caches = []");
    rig.home.set("npm_config_offline", "false");
    rig.sh(&format!(
        "python3 -m venv ~/env; ~/env/bin/pip install -e $ROOT/{} pytest",
        PYTHON.name
    ));
    let env = rig.path("user/env").display().to_string();
    let bin = rig.path("bin");
    rig.home.set("PATH", &format!("{env}/bin:{}", bin.display()));
    rig.home.set("VIRTUAL_ENV", &env);
    for Project { name, .. } in projects {
        rig.sh(&format!("cd $ROOT/{name}; [ ! -f package.json ] || npm install"));
        let trial = &rig.json(&format!("init --repo $ROOT/{name}"))["trial"];
        assert_eq!(trial["passed"], true, "{trial:#}");
    }
    rig
}

fn settled(rig: &Rig, id: u32) -> Value {
    rig.try_sh(&format!("inspan wait {id} --timeout 20m"));
    rig.show(id)
}

fn right_work_lands_unasked_and_wrong_work_is_caught(rig: Rig, queue: &[(&Work, usize)]) {
    let works: Vec<&Work> = queue.iter().map(|(work, _)| *work).collect();
    let rig = with_projects(rig, &works);
    let add = |(work, count): &(&Work, usize)| {
        (0..*count).map(|_| work.add(&rig, work.marker(0))).collect::<Vec<_>>()
    };
    for id in queue.iter().flat_map(add).collect::<Vec<_>>() {
        assert_eq!(
            settled(&rig, id)["state"],
            "done",
            "{}",
            rig.sh(&format!("inspan log {id}; inspan show {id}"))
        );
    }
    for (work, count) in queue {
        for (index, (command, output)) in work.right.iter().enumerate() {
            let results = rig.model.requests_with(work.marker(index + 1));
            assert_eq!(results.len(), *count, "{command}");
            results.iter().for_each(|result| assert_has!(result.newest, output));
        }
        let landed = rig.sh(&format!(
            "git -C $ROOT/{} log --format= --name-only --min-parents=1",
            work.project.name
        ));
        assert!(
            landed.lines().count() == *count && landed.matches("extra").count() == *count,
            "{landed}"
        );
    }
    let events = rig.sh("inspan events --json");
    assert!(events.contains("landed") && !events.contains("ask_opened"), "{events}");

    let wrong: Vec<u32> = works.iter().map(|work| work.add(&rig, work.wrong_marker())).collect();
    for (work, id) in works.iter().zip(wrong) {
        let ask = &settled(&rig, id)["asks"][0];
        assert_eq!(ask["kind"], "exhausted", "{ask:#}");
        assert_has!(ask["detail"], work.complaint);
    }
}

#[test]
#[ignore = "run by `cargo xtask projects`"]
fn claude_gets_through_ten_tasks() {
    right_work_lands_unasked_and_wrong_work_is_caught(
        Rig::new("claude", Vec::new()),
        &[(&IN_PYTHON, 4), (&IN_JAVASCRIPT, 3), (&IN_RUST, 3)],
    );
}

#[test]
#[ignore = "run by `cargo xtask projects`"]
fn codex_gets_through_ten_tasks() {
    right_work_lands_unasked_and_wrong_work_is_caught(
        Rig::new("codex", Vec::new()),
        &[(&IN_PYTHON, 10)],
    );
}

#[test]
#[ignore = "run by `cargo xtask projects`"]
fn claude_gets_through_them_where_namespaces_are_forbidden() {
    let rig = Rig::new("claude", Vec::new());
    rig.write("faults/no-namespaces", "");
    right_work_lands_unasked_and_wrong_work_is_caught(
        rig,
        &[(&IN_PYTHON, 2), (&IN_JAVASCRIPT, 1), (&IN_RUST, 2)],
    );
}

/// Writes the README's recording, as an asciicast, to `target/tmp/recording.cast`.
#[test]
#[ignore = "run by `cargo xtask projects`"]
fn recording_of_a_small_queue() {
    let rig = rig("claude", &[&IN_PYTHON]);
    // The model plays one list of steps at a time.
    rig.write("home/config.toml", format!("slots = 1\n{}", rig.read("home/config.toml")));
    let steps =
        |command: &str, summary| Reply::Steps(vec![Reply::bash(command), Reply::Say(summary)]);
    let encoding = "src/itsdangerous/encoding.py";
    rig.model.script(vec![
        ("exited with status", steps(
            &format!(r#"sed -i 's/removesuffix(b"=")/replace(b"=", b"")/' {encoding}; pytest -q"#),
            "Strip all the padding in base64_encode",
        )),
        ("Simplify", steps(
            &format!(r#"sed -i 's/rstrip(b"=")/removesuffix(b"=")/' {encoding}"#),
            "Simplify base64_encode",
        )),
        ("Test that", steps(
            r#"printf '\n\ndef test_empty():\n    assert base64_encode(b"") == b""\n' >>tests/test_itsdangerous/test_encoding.py; pytest -q"#,
            "Test that empty input encodes to nothing",
        )),
        ("Say how", steps(
            r"printf '\nRun the tests with `pytest`.\n' >>README.md",
            "Say how to run the tests",
        )),
    ]);
    let mut shell = rig.command("sh");
    shell
        .args(["+m", "-i"])
        .env("PS1", "\x1b[1;32m$\x1b[0m ")
        .env("GIT_PAGER", "cat")
        .current_dir(rig.path(PYTHON.name));
    let mut terminal = Terminal::run(shell, 100);
    let started = Instant::now();
    let mut cast = vec![json!({"version": 2, "width": 100, "height": 24})];
    let mut record = |terminal: &mut Terminal, until: &str| {
        let text = terminal.expect(until).replace(rig.root.to_str().unwrap(), "~");
        cast.push(json!([started.elapsed().as_secs_f32(), "o", text]));
    };
    record(&mut terminal, "$\x1b[0m ");
    for command in [
        "inspan add 'Test that empty input encodes to nothing' --auto-land",
        "inspan add 'Simplify base64_encode' --auto-land",
        "inspan add 'Say how to run the tests'",
        "inspan wait 1 2 3",
        "inspan brief",
        "inspan approve 3 && inspan wait 3",
        "git log --oneline --no-decorate",
    ] {
        terminal.type_line(command);
        record(&mut terminal, "\n");
        record(&mut terminal, "$\x1b[0m ");
    }
    assert_eq!(rig.sh(&format!("git -C $ROOT/{} rev-list --count main", PYTHON.name)), "4");
    assert_has!(rig.sh("inspan log 2"), "exited with status 1");
    let lines: String = cast.iter().map(|event| format!("{event}\n")).collect();
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/recording.cast"), lines).unwrap();
}

fn after_a_night() -> Rig {
    let rig = rig("claude", &[&IN_PYTHON]);
    rig.model.script(morning::rules());
    rig.write(
        "home/config.toml",
        format!("dev = 'python -m http.server'\n{}", rig.read("home/config.toml")),
    );
    morning::work_through_the_night(&rig, &format!("--repo $ROOT/{}", PYTHON.name));
    rig
}

#[test]
#[ignore = "run by `cargo xtask projects`"]
fn morning_on_each_board() {
    for width in [360, 1280] {
        morning::in_a_browser(&mut after_a_night(), PYTHON.name, width);
    }
    morning::in_the_terminal(&after_a_night(), PYTHON.name);
}

/// Each round's lead has one rule of the linter fixed.
#[test]
#[ignore = "run by `cargo xtask projects`"]
fn a_goal_lowers_the_lint_warnings_through_a_kill_and_stops_at_its_target() {
    const RULES: [&str; 3] = ["COM812", "EM101", "EM102"];
    let rig = rig("claude", &[&IN_PYTHON]);
    let metric = format!(
        "ruff check --no-fix --quiet --select {} --output-format concise src | wc -l",
        RULES.join(",")
    );
    rig.write("GOAL.md", "Clear the warnings of the linter.");
    rig.sh(&format!(
        "cd $ROOT/{}; inspan goal add lint --file ../GOAL.md --metric '{metric}' --target 0 --auto-land",
        PYTHON.name
    ));
    for (round, rule) in RULES.iter().enumerate() {
        let fix = format!("ruff check --fix --unsafe-fixes --select {rule} src");
        rig.model.script(vec![
            ("standing goal", Reply::Tool("add", json!({"prompt": "FIX_IT", "title": rule}))),
            (
                "has landed on main",
                Reply::Steps(vec![
                    Reply::Tool("notes", json!({"text": format!("{rule} is done.")})),
                    Reply::Tool("finish", json!({})),
                    Reply::Say("Finished."),
                ]),
            ),
            ("\"title\"", Reply::Say("Waiting.")),
            ("FIX_IT", Reply::Shell(fix)),
        ]);
        let lead = rig.sh("inspan goal run lint").parse().unwrap();
        if round == 1 {
            rig.has_reason(lead, "its children");
            rig.kill_daemon();
        }
        assert_eq!(settled(&rig, lead)["state"], "done", "{}", rig.sh("inspan inbox"));
    }
    assert_has!(rig.model.requests_with("round 3 of")[0].newest, format!("{} is done.", RULES[1]));

    let last = rig.sh("inspan goal run lint").parse().unwrap();
    let ask = &settled(&rig, last)["asks"][0];
    assert_has!(ask["question"], "has met its target");
    rig.answer(ask, "stop");
    println!("{}", rig.sh("inspan goal show lint"));
    let schedule = rig.json("goal show lint");
    let rounds = schedule["goal"]["rounds"].as_array().unwrap();
    let values: Vec<f64> = rounds.iter().map(|round| round["metric"].as_f64().unwrap()).collect();
    assert!(values.len() == 4 && values.is_sorted_by(|a, b| a > b), "{values:?}");
    assert_eq!(schedule["paused"], true);
}
