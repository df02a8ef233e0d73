//! Bad and odd input.

use inspan_testkit::assert_has;
use serde_json::{Value, json};

use crate::test_home;

#[test]
fn bad_input_gets_its_exit_code_and_a_remedy_and_changes_nothing() {
    let s = test_home();
    let ask = s.ask(s.add("touch c", ""), "approval");
    s.write("big", "x".repeat((1 << 20) + 1));
    s.write("huge", vec![0; (10 << 20) + 1]);
    let before = s.sh("inspan events --json; find ../home/tasks | sort");
    let many = "--attach a ".repeat(21);
    let cases = [
        ("add x --agent nobody", 2, "script"),
        ("add ''", 2, "empty"),
        ("add", 2, "no prompt"),
        ("add --file ../big", 2, "1 MiB"),
        ("add --file /dev/zero", 2, "1 MiB"),
        ("add --file ../absent", 2, "absent"),
        ("add --pasued", 2, "no flag"),
        ("add x --title $(seq -s '' 400)", 2, "1,000"),
        ("add x --attach a --attach ../huge", 2, "10 MiB"),
        (&format!("add x {many}"), 2, "20"),
        ("add x --auto-land", 2, "--no-check"),
        ("add x --base nowhere", 2, "main"),
        ("add x --branch main", 2, "already"),
        ("add x --branch 'a..b'", 2, "cannot be"),
        ("add x --flow other", 2, "code"),
        ("add x --mode bypass", 2, "max_mode"),
        ("add x --land other", 2, "squash"),
        ("add x --land pr", 2, "no remote"),
        ("add x --attach a --after 9", 2, "no task 9"),
        ("show 9", 2, "no task 9"),
        ("cancel 1 9", 2, "no task 9"),
        ("wait 1 9", 2, "no task 9"),
        ("log 9", 2, "no task 9"),
        ("show x", 2, "number"),
        ("answer a9 approve", 2, "no ask"),
        ("answer a1 maybe", 2, "approve, reject, cancel"),
        ("send 1 ' '", 2, "empty"),
        ("clean 1", 5, "cancel"),
        ("retry 1", 5, "nothing to retry"),
    ];
    for (args, code, words) in cases {
        let ran = s.try_sh(&format!("inspan {args}")).ends(code);
        assert_has!(ran.err, words);
        assert_eq!(ran.out, "", "{args}");
        let json: Value =
            serde_json::from_str(&s.try_sh(&format!("inspan {args} --json")).ends(code).out)
                .unwrap();
        assert!(
            json["error"]["message"].is_string() && json["error"]["remedy"].is_string(),
            "{args}"
        );
    }
    assert_eq!(s.sh("inspan events --json; find ../home/tasks | sort"), before);

    s.answer(&ask, "approve");
    s.try_sh("inspan answer a1 reject").ends(5);
    s.reaches(1, "done");
    assert_has!(s.try_sh("inspan send 1 more").ends(5).err, "inspan add");
}

#[test]
fn files_with_a_byte_order_mark_or_crlf_read_like_clean_ones() {
    let s = test_home();
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    s.configure("check = '''\ntrue\ntest -f c\n'''");
    s.write("home/config.toml", saved(&s.read("home/config.toml")));
    s.write("prompt", saved("# Title\ntouch c\n"));
    let task = s.json("add --file - <../prompt");
    assert_eq!((&task["title"], &task["prompt"]), (&json!("Title"), &json!("# Title\ntouch c\n")));
    s.approve(1);
}

#[test]
fn a_prompt_at_the_limit_arrives_whole() {
    let s = test_home();
    let prompt = "\"é\n".repeat(1 << 18);
    s.write("prompt", &prompt);
    s.sh("inspan add --file ../prompt --agent scribe");
    s.approve(1);
    assert!(s.read("repo/heard-1") == prompt);
}

#[test]
fn odd_titles_stay_whole_and_give_valid_short_distinct_branches() {
    let s = test_home();
    let long = "é".repeat(1_000);
    let mut branches = std::collections::BTreeSet::new();
    for title in ["中文", "中文", "🔥🔥", "..", &long, "-x.lock"] {
        let task = s.reaches(s.add("touch c", &format!("--title '{title}'")), "needs_you");
        assert_eq!(task["title"], title);
        let branch = task["repos"][0]["branch"].as_str().unwrap().to_owned();
        s.sh(&format!("git rev-parse --verify refs/heads/{branch}"));
        assert!(branch.len() < 50 && branches.insert(branch));
    }
    for (columns, view) in [
        (1, "list"),
        (2, "inbox"),
        (13, "show 5"),
        (40, "list"),
        (1, "diff 5 --stat"),
        (1, "log 5"),
    ] {
        let args = Vec::from_iter(view.split(' '));
        assert_eq!(s.terminal(&args, columns).exit_code(), Some(0), "{view}");
    }
}

#[test]
fn terminal_escapes_from_anywhere_are_never_printed() {
    let s = test_home();
    let id = s.add(
        "# \x1b]0;title\x07\nprintf '\\033[2J\\302\\233x\\n' >c; cat c",
        "--label \"$(printf '\\033[5m')x\"",
    );
    s.ask(id, "approval");
    for view in ["list", "show 1", "log 1", "diff 1", "inbox", "events"] {
        let shown = s.sh(&format!("CLICOLOR_FORCE=1 inspan {view}"));
        assert!(
            !shown.contains(['\x07', '\u{9b}'])
                && !shown.contains("\x1b[2J")
                && !shown.contains("\x1b]"),
            "{shown:?}"
        );
        assert!(!s.sh(&format!("inspan {view}")).contains('\x1b'), "{view} is coloured in a pipe");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let s = test_home();
    s.ask(s.add("seq 100000 >c; cat c", ""), "approval");
    for view in ["log 1", "diff 1", "completions bash"] {
        assert_eq!(s.try_sh(&format!("inspan {view} | head -1")).err, "", "{view}");
    }
}

#[test]
fn a_home_of_any_length_and_spelling_is_one_home() {
    let mut s = test_home();
    let deep = format!("{}/ü ber", "deep/".repeat(40));
    s.write(&format!("{deep}/config.toml"), s.read("home/config.toml"));
    s.sh(&format!("rm -r ../home; ln -s '{deep}' ../home"));
    s.set("INSPAN_HOME", &format!("../tmp/../{deep}/"));
    let id = s.add("inspan list --json >c", "");
    let pid = s.json("daemon status")["pid"].to_string();
    assert_has!(s.sh("INSPAN_HOME=$ROOT/home inspan daemon status"), pid);
    s.approve(id);
    assert_has!(s.read("repo/c"), "\"running\"");
}

#[test]
fn an_allow_pattern_that_can_never_match_is_refused() {
    let s = test_home();
    for pattern in ["Bash(npm test", "bash(npm test)", "Bash (npm test)", "Bash()"] {
        let refused = s.try_sh(&format!("inspan add true --allow '{pattern}'")).ends(2);
        assert_has!(refused.err, pattern, "both parentheses");
    }
    let added = s.try_sh("inspan add true --paused --no-check --allow 'pytest -k \"(a or b)\"'");
    assert!(!added.ends(0).err.contains("--check"));
    s.configure("allow = ['Read(src/*']");
    assert_has!(s.try_sh("inspan add true").err, "config.toml", "Read(src/*");
}

/// An installed binary has no `docs/` next to it.
#[test]
fn no_message_in_the_binary_names_a_page_of_the_docs() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let binary = env!("CARGO_BIN_EXE_inspan");
    // The extra pattern shows that the search finds messages.
    let patterns = format!("cd '{root}' && find docs -type f && echo 'inspan doctor'");
    let found =
        test_home().sh(&format!("({patterns}) | LC_ALL=C grep -aoFf - '{binary}' | sort -u"));
    assert_eq!(found, "inspan doctor");
}
