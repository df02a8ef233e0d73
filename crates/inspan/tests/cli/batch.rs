//! `add --batch`.

use inspan_testkit::assert_has;
use serde_json::json;

use crate::test_home;

#[test]
fn each_unticked_item_of_a_checklist_is_a_task() {
    let s = test_home();
    let list = "# Plan\n\n- [ ] First\n  in two lines\n  - [ ] a part\n- [x] Done\n- A note\n  * [ ] Nested\n\n```\n- [ ] An example\n```\n\n1. [ ] Last\n";
    s.write("repo/plan.md", format!("\u{feff}{}", list.replace('\n', "\r\n")));
    assert_eq!(s.sh("inspan add --batch plan.md --paused --label x"), "1\n2\n3");
    let prompts = [1, 2, 3].map(|id| s.show(id)["prompt"].take());
    assert_eq!(prompts, ["First\nin two lines\n- [ ] a part", "Nested", "Last"]);
    assert_eq!([&s.show(3)["state"], &s.show(3)["labels"][0]], ["paused", "x"]);
}

#[test]
fn a_line_of_json_takes_any_flag_and_may_come_after_an_earlier_one() {
    let s = test_home();
    let lines = [
        json!({"prompt": "echo 1 >c", "key": "one", "labels": ["own"], "priority": -1}),
        json!({"prompt": "cp c d", "key": "two", "after": "one", "auto_land": false, "title": "-Copy"}),
    ];
    s.write("repo/tasks", format!("{}\n\n{}\n", lines[0], lines[1]));
    s.arm("batch-before-commit");
    s.arm("add-before-reply");
    assert_eq!(s.sh("inspan add --batch - --auto-land --check true --label all <tasks"), "1\n2");
    s.approve(2);
    assert_eq!(s.landed(), ["-Copy", "echo 1 >c"]);
    assert_eq!(s.show(1)["labels"], json!(["all", "own"]));
    let again = s.try_sh("inspan add --batch tasks").ends(0);
    assert_eq!(again.out, "1\n2\n");
    assert_has!(again.err, "task 2 already has this key");
}

#[test]
fn one_bad_line_adds_nothing_and_is_named() {
    let s = test_home();
    let faults = [
        (r#"{"prompt": "x""#, "EOF while parsing"),
        (r#"{"prompt": "x", "agnet": "script"}"#, "did you mean `agent`"),
        (r#"{"promt": "x"}"#, "did you mean `prompt`"),
        (r#"{"prompt": "x", "sandbx": false}"#, "did you mean `sandbox`"),
        (r#"{"prompt": true, "repo": "."}"#, "`prompt` cannot have that value"),
        (r#"{"prompt": "x", "agent": "nobody"}"#, "there is no agent `nobody`"),
        (r#"{"prompt": "x", "mode": "wild"}"#, "invalid value 'wild'"),
        (r#"{"prompt": "x", "after": "later"}"#, "no earlier line has the key"),
        (r#"{"prompt": "x", "after": 9}"#, "there is no task 9"),
        (r#"{"prompt": "x", "branch": "same"}"#, "already uses the branch"),
        (r#"{"title": "x"}"#, "there is no prompt"),
    ];
    for (line, said) in faults {
        s.write("repo/t.jsonl", format!("{{\"prompt\": \"sound\", \"branch\": \"same\"}}\n{line}"));
        let ran = s.try_sh("inspan add --batch t.jsonl");
        assert_ne!(ran.code, 0);
        assert_has!(ran.err, "t.jsonl:2: ", said);
    }
    for lost in ["- [] b", "* [ ]b", "```\n- [ ] b"] {
        s.write("repo/t.md", format!("- [ ] a\n\n{lost}\n"));
        assert_has!(s.try_sh("inspan add --batch t.md").ends(2).err, "looks like a task");
    }
    s.write("repo/long.md", "- [ ] x\n".repeat(1_001));
    assert_has!(s.try_sh("inspan add --batch long.md").ends(2).err, "limit of 1,000");
    assert_has!(s.try_sh("inspan add --batch a").ends(2).err, "has no task");
    assert_eq!(
        (s.json("list --all"), s.sh("find ../home/tasks -mindepth 1")),
        (json!([]), String::new())
    );
}
