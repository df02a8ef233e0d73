//! Flows other than the default, their files, and skills.

use inspan_testkit::{TestHome, assert_has};
use serde_json::json;

use crate::fixtures::critic::{APPROVE, asked, with_critic};
use crate::test_home;

/// Steps, one to a line, as the user's flow `mine`.
fn mine(s: &TestHome, steps: &[&str]) {
    let steps: String = steps.iter().map(|step| format!("  {{ {step} }},\n")).collect();
    s.write("home/flows/mine.toml", format!("steps = [\n{steps}]\n"));
}

#[test]
fn a_plan_is_approved_even_with_auto_land_and_is_handed_on() {
    let script = r#"case $INSPAN_STEP in
        plan) echo stray >a; echo "Plan $TURN" ;;
        work) touch c ;;
        review) echo '{"verdict": "approve"}' ;;
    esac"#;
    let s = with_critic(script, "");
    let id = s.add("add c", "--flow planned --agent critic --auto-land --check true");
    assert_eq!(s.ask(id, "approval")["detail"], "Plan 1");
    s.sh("inspan reject 1 shorter");
    assert_eq!(s.ask(id, "approval")["detail"], "Plan 2");
    s.sh("inspan approve 1");
    s.reaches(id, "done");

    let asked = asked(&s);
    assert_has!(asked[0], "change nothing", "add c");
    assert_has!(asked[1], "shorter");
    assert_has!(asked[2], "add c", "Plan 2", "has approved");
    assert_eq!(s.sh("cat a; ls"), "a\na\nb\nc", "what the plan changed has landed");
}

#[test]
fn research_ends_in_a_summary_and_leaves_nothing() {
    let s = with_critic("seq 1000", "");
    let task = s.reaches(s.add("where is a?", "--flow research --agent critic"), "done");
    assert_eq!(task["summary"].as_str().unwrap().lines().count(), 1000);
    assert_eq!(
        (s.landed().len(), s.sh("git branch; ls ../home/workspaces").as_str()),
        (0, "* main")
    );
}

#[test]
fn a_choice_takes_its_path_and_a_loop_ends_in_an_ask() {
    let s = with_critic(
        r#"echo "{\"choice\": \"$(cat $ROOT/choice)\", \"reason\": \"I say so\"}""#,
        "",
    );
    mine(
        &s,
        &[
            "kind = 'work'",
            "kind = 'choose', agent = 'critic', rounds = 2, paths = { again = 'work', ship = 'land', drop = 'end' }",
            "kind = 'land'",
        ],
    );
    s.write("choice", "again");
    let id = s.add("echo $TURN >c", "--flow mine --check true");
    let ask = s.ask(id, "exhausted");
    assert_eq!(s.messages_to(id).len(), 3);
    assert_has!(s.messages_to(id)[1], "I say so");
    s.write("choice", "ship");
    s.answer(&ask, "retry");
    s.reaches(id, "done");
    assert_eq!(s.read("repo/c"), "3\n");

    s.write("choice", "drop");
    let dropped = s.reaches(s.add("touch d", "--flow mine --check true"), "done");
    assert_eq!(
        (s.landed().len(), s.sh("git ls-tree --name-only inspan/2-touch-d d").as_str()),
        (1, "d"),
        "{dropped}"
    );
}

#[test]
fn a_step_sends_work_back_to_the_one_that_it_names_with_its_own_limit() {
    let s = with_critic("touch docs", "");
    mine(
        &s,
        &[
            "kind = 'work', name = 'code'",
            "kind = 'work', name = 'docs', agent = 'critic', prompt = 'Document: {{ steps.code }}'",
            "kind = 'check', run = 'grep 9 c', back_to = 'code', rounds = 1",
            "kind = 'check'",
            "kind = 'land'",
        ],
    );
    let id = s.add("echo $TURN >c; echo made $TURN", "--flow mine --check true");
    assert_has!(s.ask(id, "exhausted")["question"], "grep 9 c", "1 round");
    assert_has!(s.messages_to(id)[1], "grep 9 c");
    assert_eq!(
        asked(&s).iter().map(|message| message.lines().next().unwrap()).collect::<Vec<_>>(),
        ["Document: made 1", "Document: made 2"]
    );
}

#[test]
fn a_repositorys_flow_is_read_from_the_base_needs_trust_and_cannot_waive_approval() {
    let s = test_home();
    let flow = "steps = [{ kind = 'work' }, { kind = 'check', run = 'touch $ROOT/ran' }, { kind = 'land' }]";
    s.write("repo/.inspan/flows/quick.toml", flow);
    assert_has!(s.try_sh("inspan add x --flow quick").ends(2).err, "no flow `quick`", "committed");
    s.sh("git add .; git commit -qm flow");
    let id =
        s.add("touch c; echo 'steps = []' >.inspan/flows/quick.toml", "--flow quick --check true");
    assert_has!(s.ask(id, "trust")["detail"], "touch $ROOT/ran");
    assert_eq!(s.sh("inspan trust | tr -s ' ' | cut -c1-10"), "flow quick");
    s.ask(id, "approval");
    assert!(s.path("ran").exists());

    s.write("repo/.inspan/flows/quick.toml", flow.replace("ran", "other"));
    s.sh("git commit -qam changed");
    s.ask(s.add("touch d", "--flow quick --check true"), "trust");
    assert_has!(s.show(id)["steps"], "$ROOT/ran");
    assert_has!(s.try_sh("inspan edit 1 --flow code").ends(5).err, "flow can no longer change");
}

#[test]
fn skills_are_found_where_inspan_and_the_agents_keep_them() {
    let s = with_critic("touch c$INSPAN_TASK", "");
    s.write("repo/.inspan/skills/own.md", "\u{feff}---\r\ndescription: Use: always\r\nvariables:\r\n  tone: dry\r\n  who:\r\n---\r\nBe {{ tone }} with {{ who }} about {{ task }}.\r\n");
    s.write(
        "repo/.claude/skills/theirs/SKILL.md",
        "---\nname: [\n---\nKeep ${{ braces }} in $ARGUMENTS.",
    );
    s.write("user/.codex/skills/home/SKILL.md", "From home.");
    s.sh("git add .; git commit -qm skills");
    let cases = [
        ("skill = 'own', with = { who = 'them' }", "Be dry with them about {{ 7 * 7 }}."),
        (
            "skill = 'theirs'",
            "Keep ${{ braces }} in {{ 7 * 7 }}.\n\n(This skill's files are in .claude/skills/theirs.)",
        ),
        ("skill = 'home'", "## The task\n\n{{ 7 * 7 }}"),
    ];
    for (turn, (step, expected)) in cases.into_iter().enumerate() {
        mine(&s, &[&format!("kind = 'work', agent = 'critic', {step}")]);
        let shown = s.json("flow show mine --prompt work --text '{{ 7 * 7 }}'");
        let id = s.add("{{ 7 * 7 }}", "--flow mine");
        s.reaches(id, "done");
        assert!(asked(&s)[turn].ends_with(expected), "{}", asked(&s)[turn]);
        assert_eq!(shown["prompt"], asked(&s)[turn]);
    }
}

#[test]
fn show_prints_the_prompt_that_a_task_then_gets() {
    let s = with_critic(&format!("gate review; {APPROVE}"), "");
    s.add("echo new >a; echo Done.", "--reviewer critic --check 'echo fine' --accept 'a is new'");
    s.at_gate("review");
    assert_eq!(s.json("flow show --task 1 --prompt review")["prompt"], asked(&s)[0]);
    assert_has!(s.sh("inspan flow show --task 1"), "▶ review", "↺ work");
    assert_has!(s.sh("inspan flow list; inspan flow check"), "best-of", "No fault in 5 flows");
}

#[test]
fn check_gives_each_fault_its_file_and_line_and_add_refuses() {
    let s = test_home();
    s.write("home/flows/ring.toml", "\n[[steps]]\nflow = 'mine'");
    s.write("home/skills/odd.md", "---\ndescription: x\n---\nFine.\n{{ tsak }}");
    let cases = [
        ("kind = 'wrok'", "mine.toml:3: unknown step `wrok`"),
        ("kind = 'check', bakc_to = 'work'", "mine.toml:3: unknown key `bakc_to`"),
        ("kind = 'check', back_to = 'wok'", "mine.toml:3: there is no step `wok`"),
        ("kind = 'check', back_to = 'land'", "mine.toml:3: `land` is not an earlier step"),
        ("kind = 'work', next = 'work'", "mine.toml:3: the loop back to `work` is unbounded"),
        ("kind = 'choose', paths = { a = 'work', b = 'land' }", "mine.toml:3: the loop back"),
        ("kind = 'work', skill = 'none'", "mine.toml:3: there is no skill `none`"),
        ("kind = 'work', skill = '../x'", "mine.toml:3: there is no skill `../x`"),
        (
            "kind = 'work', skill = 'odd'",
            "odd.md:5: the prompt of `work-2`: unknown variable `tsak`",
        ),
        (
            "kind = 'work', prompt = '{{ steps.nope }}'",
            "mine.toml:3: the prompt of `work-2`: `steps.nope` is no step",
        ),
        ("kind = 'work', agent = 'clod'", "mine.toml:3: there is no agent `clod`"),
        ("kind = 'fork', attempts = 11", "mine.toml:3: a fork cannot have 11 attempts"),
        ("flow = 'ring'", "ring.toml:3: flows form a cycle: mine → ring → mine"),
        ("flow = 'nope'", "mine.toml:3: there is no flow `nope`"),
        ("flow = 'code'", "mine.toml:4: nothing leads to the step `land-2`"),
    ];
    for (step, fault) in cases {
        mine(&s, &["kind = 'work'", step, "kind = 'land'"]);
        assert_has!(s.try_sh("inspan flow check mine").ends(2).err, fault);
        assert_has!(s.try_sh("inspan add x --flow mine").ends(2).err, fault);
    }
    mine(&s, &["kind = 'wrok'", "kind = 'work', skill = 'none'"]);
    let report: serde_json::Value =
        serde_json::from_str(&s.try_sh("inspan flow check --json").ends(2).out).unwrap();
    assert_eq!(
        (&report["faults"][0]["line"], &report["faults"][1]["line"]),
        (&json!(2), &json!(3))
    );
    assert_eq!(s.json("list --all"), json!([]));
}

#[test]
fn what_a_step_writes_after_a_review_is_reviewed_again() {
    let s = with_critic(APPROVE, "");
    let steps = "{ kind = 'work' }, { kind = 'review', agent = 'critic' }, \
        { kind = 'work', prompt = 'touch docs' }, { kind = 'approve' }, { kind = 'land' }";
    s.write("home/flows/mine.toml", format!("steps = [{steps}]"));
    let task = s.add("touch code-$TURN", "--flow mine");
    assert_has!(s.ask(task, "approval")["question"], "The reviewer approves.");
    let asked = asked(&s);
    assert_eq!((asked.len(), s.messages_to(task).len()), (2, 2));
    assert_has!(asked[1], "code-2");
}
