//! A night's queue on three real projects, with no config but `inspan init`. `cargo xtask projects`
//! runs these, and CI does not.

use std::path::PathBuf;
use std::time::Instant;

use inspan_testkit::mock_model::Reply;
use inspan_testkit::public_projects::{JAVASCRIPT, PYTHON, Project, RUST, VARIABLE};
use inspan_testkit::{Terminal, assert_has};
use serde_json::{Value, json};

use crate::agent_fixture::AgentFixture;
use crate::morning;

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

    fn add(&self, fixture: &AgentFixture, marker: &str) -> u32 {
        fixture.add(marker, &format!("--repo $ROOT/{} --title work --auto-land", self.project.name))
    }
}

/// The user has worked in each checkout, and adds the tasks with their editable install active.
fn fixture(agent: &'static str, works: &[&Work]) -> AgentFixture {
    with_projects(AgentFixture::new(agent, Vec::new()), works)
}

fn with_projects(mut fixture: AgentFixture, works: &[&Work]) -> AgentFixture {
    fixture.model.script(works.iter().flat_map(|work| work.rules()).collect());
    let fetched = PathBuf::from(std::env::var_os(VARIABLE).expect("run by `cargo xtask projects`"));
    let projects: Vec<Project> = works.iter().map(|work| work.project).collect();
    fixture.add_projects(&fetched, &projects);
    // This is the default, which the tests otherwise change.
    fixture.configure("sandbox_caches = []");
    fixture.home.set("npm_config_offline", "false");
    fixture.sh(&format!(
        "python3 -m venv ~/env; ~/env/bin/pip install -e $ROOT/{} pytest",
        PYTHON.name
    ));
    let env = fixture.path("user/env").display().to_string();
    let bin = fixture.path("bin");
    fixture.home.set("PATH", &format!("{env}/bin:{}", bin.display()));
    fixture.home.set("VIRTUAL_ENV", &env);
    for Project { name, .. } in projects {
        fixture.sh(&format!("cd $ROOT/{name}; [ ! -f package.json ] || npm install"));
        let trial = &fixture.json(&format!("init --repo $ROOT/{name}"))["trial"];
        assert_eq!(trial["passed"], true, "{trial:#}");
    }
    fixture
}

fn settled(fixture: &AgentFixture, id: u32) -> Value {
    fixture.try_sh(&format!("inspan wait {id} --timeout 20m"));
    fixture.show(id)
}

fn right_work_lands_unasked_and_wrong_work_is_caught(
    fixture: AgentFixture,
    queue: &[(&Work, usize)],
) {
    let works: Vec<&Work> = queue.iter().map(|(work, _)| *work).collect();
    let fixture = with_projects(fixture, &works);
    let add = |(work, count): &(&Work, usize)| {
        (0..*count).map(|_| work.add(&fixture, work.marker(0))).collect::<Vec<_>>()
    };
    for id in queue.iter().flat_map(add).collect::<Vec<_>>() {
        assert_eq!(
            settled(&fixture, id)["state"],
            "done",
            "{}",
            fixture.sh(&format!("inspan log {id}; inspan show {id}"))
        );
    }
    for (work, count) in queue {
        for (index, (command, output)) in work.right.iter().enumerate() {
            let results = fixture.model.requests_with(work.marker(index + 1));
            assert_eq!(results.len(), *count, "{command}");
            results.iter().for_each(|result| assert_has!(result.newest, output));
        }
        let landed = fixture.sh(&format!(
            "git -C $ROOT/{} log --format= --name-only --min-parents=1",
            work.project.name
        ));
        assert!(
            landed.lines().count() == *count && landed.matches("extra").count() == *count,
            "{landed}"
        );
    }
    let events = fixture.sh("inspan events --json");
    assert!(events.contains("landed") && !events.contains("ask_opened"), "{events}");

    let wrong: Vec<u32> =
        works.iter().map(|work| work.add(&fixture, work.wrong_marker())).collect();
    for (work, id) in works.iter().zip(wrong) {
        let ask = &settled(&fixture, id)["asks"][0];
        assert_eq!(ask["kind"], "exhausted", "{ask:#}");
        assert_has!(ask["detail"], work.complaint);
    }
}

#[test]
#[ignore = "run by `cargo xtask projects`"]
fn claude_gets_through_ten_tasks() {
    right_work_lands_unasked_and_wrong_work_is_caught(
        AgentFixture::new("claude", Vec::new()),
        &[(&IN_PYTHON, 4), (&IN_JAVASCRIPT, 3), (&IN_RUST, 3)],
    );
}

#[test]
#[ignore = "run by `cargo xtask projects`"]
fn codex_gets_through_ten_tasks() {
    right_work_lands_unasked_and_wrong_work_is_caught(
        AgentFixture::new("codex", Vec::new()),
        &[(&IN_PYTHON, 10)],
    );
}

#[test]
#[ignore = "run by `cargo xtask projects`"]
fn claude_gets_through_them_where_namespaces_are_forbidden() {
    let fixture = AgentFixture::new("claude", Vec::new());
    fixture.write("faults/no-namespaces", "");
    right_work_lands_unasked_and_wrong_work_is_caught(
        fixture,
        &[(&IN_PYTHON, 2), (&IN_JAVASCRIPT, 1), (&IN_RUST, 2)],
    );
}

/// Writes the README's recording, as an asciicast, to `target/tmp/recording.cast`.
#[test]
#[ignore = "run by `cargo xtask projects`"]
fn recording_of_a_small_queue() {
    let fixture = fixture("claude", &[&IN_PYTHON]);
    // The model plays one list of steps at a time.
    fixture.write("home/config.toml", format!("slots = 1\n{}", fixture.read("home/config.toml")));
    let steps =
        |command: &str, summary| Reply::Steps(vec![Reply::bash(command), Reply::Say(summary)]);
    let encoding = "src/itsdangerous/encoding.py";
    fixture.model.script(vec![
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
    let mut shell = fixture.command("sh");
    shell
        .args(["+m", "-i"])
        .env("PS1", "\x1b[1;32m$\x1b[0m ")
        .env("GIT_PAGER", "cat")
        .current_dir(fixture.path(PYTHON.name));
    let mut terminal = Terminal::run(shell, 100);
    let started = Instant::now();
    let mut cast = vec![json!({"version": 2, "width": 100, "height": 24})];
    let mut record = |terminal: &mut Terminal, until: &str| {
        let text = terminal.expect(until).replace(fixture.root.to_str().unwrap(), "~");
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
    assert_eq!(fixture.sh(&format!("git -C $ROOT/{} rev-list --count main", PYTHON.name)), "4");
    assert_has!(fixture.sh("inspan log 2"), "exited with status 1");
    let lines: String = cast.iter().map(|event| format!("{event}\n")).collect();
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/recording.cast"), lines).unwrap();
}

fn after_a_night() -> AgentFixture {
    let fixture = fixture("claude", &[&IN_PYTHON]);
    fixture.model.script(morning::rules());
    fixture.write(
        "home/config.toml",
        format!("dev = 'python -m http.server'\n{}", fixture.read("home/config.toml")),
    );
    morning::work_through_the_night(&fixture, &format!("--repo $ROOT/{}", PYTHON.name));
    fixture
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
    let fixture = fixture("claude", &[&IN_PYTHON]);
    let metric = format!(
        "ruff check --no-fix --quiet --select {} --output-format concise src | wc -l",
        RULES.join(",")
    );
    fixture.write("GOAL.md", "Clear the warnings of the linter.");
    fixture.sh(&format!(
        "cd $ROOT/{}; inspan goal add lint --file ../GOAL.md --metric '{metric}' --target 0 --auto-land",
        PYTHON.name
    ));
    for (round, rule) in RULES.iter().enumerate() {
        let fix = format!("ruff check --fix --unsafe-fixes --select {rule} src");
        fixture.model.script(vec![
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
        let lead = fixture.sh("inspan goal run lint").parse().unwrap();
        if round == 1 {
            fixture.has_reason(lead, "its children");
            fixture.kill_daemon();
        }
        assert_eq!(settled(&fixture, lead)["state"], "done", "{}", fixture.sh("inspan inbox"));
    }
    assert_has!(
        fixture.model.requests_with("round 3 of")[0].newest,
        format!("{} is done.", RULES[1])
    );

    let last = fixture.sh("inspan goal run lint").parse().unwrap();
    let ask = &settled(&fixture, last)["asks"][0];
    assert_has!(ask["question"], "has met its target");
    fixture.answer(ask, "stop");
    println!("{}", fixture.sh("inspan goal show lint"));
    let schedule = fixture.json("goal show lint");
    let rounds = schedule["goal"]["rounds"].as_array().unwrap();
    let values: Vec<f64> = rounds.iter().map(|round| round["metric"].as_f64().unwrap()).collect();
    assert!(values.len() == 4 && values.is_sorted_by(|a, b| a > b), "{values:?}");
    assert_eq!(schedule["paused"], true);
}
