//! What is confined, and what it cannot reach.

use inspan_testkit::{TestHome, assert_has, is_alive};

use super::{configure, confined, forbid_namespaces, log};
use crate::fixtures::decoys::{CONFINED, Decoys};
use crate::test_home;

/// From the agent, its setup, its check, its teardown, a filter and each hook.
fn probe_everywhere(mut s: TestHome, tier: &str) {
    let decoys = Decoys::set_up(&mut s);
    configure(&s, "setup = 'probe setup'\ncheck = 'probe check'\nteardown = 'probe teardown'");
    s.program("repo/.git/hooks/pre-commit", "probe hook >hook; git add hook");
    s.program("repo/.git/hooks/commit-msg", "probe message >>\"$1\"");
    s.hand_over();
    s.sh("inspan web --no-open --listen 127.0.0.1:0; test -s ../home/web.json");

    let id = s.add("probe agent; touch c", "--auto-land --title probe");
    assert_eq!(s.reaches(id, "done")["sandbox"], tier);
    let said = [log(&s, id), s.sh("cat hook; git log -1")].concat();
    for who in ["setup", "agent", "check", "teardown", "hook", "message"] {
        assert_has!(said, format!("{who} {CONFINED}"));
    }
    decoys.assert_untouched(&s);
}

#[test]
fn no_confined_command_reaches_a_decoy() {
    probe_everywhere(test_home(), "full");
}

#[test]
fn no_confined_command_of_an_ordinary_user_reaches_a_decoy() {
    probe_everywhere(test_home().for_ordinary_user(), "full");
}

#[test]
fn without_namespaces_landlock_keeps_the_decoys_out_of_reach() {
    for s in [test_home(), test_home().for_ordinary_user()] {
        forbid_namespaces(&s);
        probe_everywhere(s, "partial");
    }
}

#[test]
fn the_same_holds_on_an_old_kernel_in_a_container() {
    for s in [test_home(), test_home().for_ordinary_user()] {
        forbid_namespaces(&s);
        s.write("faults/old-landlock", "");
        s.write("faults/no-pidfd-getfd", "");
        probe_everywhere(s, "partial");
    }
}

#[test]
fn on_an_old_kernel_a_command_can_still_signal_its_own_processes() {
    let s = confined("");
    forbid_namespaces(&s);
    s.write("faults/old-landlock", "");
    let work = "set -m; sleep 600 & child=$!; sleep 600 & group=$!; kill $child -$group && wait; \
                ! kill -0 -1 && touch c";
    s.ask(s.add(work, ""), "approval");
}

#[test]
fn without_namespaces_the_directories_above_the_worktree_open_as_bun_opens_them() {
    let s = confined("");
    forbid_namespaces(&s);
    s.link_tool("perl");
    s.write("user/.ssh/id", "");
    s.write("user/.cargo/credentials.toml", "");
    let opens =
        r#"opens() { perl -MFcntl -e 'sysopen my $dir, shift, O_DIRECTORY or exit 1' "$1"; }"#;
    let work = format!(
        "{opens}; set -e; dir=$PWD; while dir=${{dir%/*}}; opens \"$dir/\" || exit 1; test \"$dir\"; do :; done
         if opens ~/.ssh; then exit 1; fi; ls ~/.cargo /dev /etc ..; touch c"
    );
    s.ask(s.add(&work, "--title open"), "approval");
}

#[test]
fn without_namespaces_the_names_of_the_users_documents_stay_hidden() {
    let s = confined("");
    forbid_namespaces(&s);
    s.link_toolchains();
    s.write("user/taxes.pdf", "");
    let as_bun_does = "import os, sys; print(os.listdir(os.open(sys.argv[1], os.O_DIRECTORY)))";
    let id = s.add_auto(&format!(
        "exec >seen; ls ~; for d in ~ $ROOT; do python3 -c '{as_bun_does}' $d; done; true"
    ));
    s.reaches(id, "done");
    assert_eq!(s.read("repo/seen").trim_end(), "[]");
}

#[test]
fn without_namespaces_a_check_can_search_the_directory_that_holds_its_repositories() {
    let s = confined("");
    forbid_namespaces(&s);
    s.new_repo("web");
    let id =
        s.add("echo found >web/c", "--repo . --repo ../web --check 'grep -r found .' --auto-land");
    s.reaches(id, "done");
}

#[test]
fn with_no_sandbox_the_probe_reaches_every_decoy() {
    let mut s = test_home();
    let _decoys = Decoys::set_up(&mut s);
    s.write("home/web.json", "");
    configure(&s, "");
    let id = s.add("touch c", "--no-sandbox --check 'probe check'");
    assert_eq!(s.reaches(id, "needs_you")["sandbox"], "off");
    assert_has!(
        log(&s, id),
        "registry write-outside write-checkout mode-outside times-outside secret-names secret-file secret-login secret-line secret-remote uncommitted \
         secret-variable other-environment web-token database other-workspace real-ref real-hook server socket signal."
    );
}

#[test]
fn by_default_a_written_setup_is_confined_only_once_the_tree_is_not_the_base() {
    let mut s = test_home();
    let _decoys = Decoys::set_up(&mut s);
    s.configure("# The sandbox is unset.\nsetup = 'test $SERVICE_TOKEN && echo open || echo shut'\ncheck = 'probe check'");
    let id = s.add("test $SERVICE_TOKEN && touch package.json", "");
    s.ask(id, "approval");
    let log = log(&s, id);
    assert_has!(log, format!("check {CONFINED}"));
    assert_eq!(
        log.lines().filter(|line| ["open", "shut"].contains(line)).collect::<Vec<_>>(),
        ["open", "shut", "shut"]
    );
}

#[test]
fn the_user_opens_a_path_a_cache_and_a_variable_and_a_repository_cannot() {
    let mut s = test_home();
    let _decoys = Decoys::set_up(&mut s);
    configure(
        &s,
        "sandbox_paths = ['~/.ssh', '~/service.sock']\nsandbox_caches = ['~/.npm']\nsandbox_env = ['SERVICE_*']",
    );
    let id = s.add("probe agent; touch c; ! touch ~/.ssh/x", "");
    s.ask(id, "approval");
    assert_has!(
        log(&s, id),
        "registry secret-names secret-file secret-variable other-environment socket."
    );
    assert!(s.path("user/.npm/planted").exists());

    for line in
        ["sandbox = false", "sandbox_paths = ['/']", "sandbox_env = ['*']", "sandbox_hosts = ['*']"]
    {
        s.write("repo/.inspan/config.toml", line);
        s.sh("git add .inspan; git commit -qm config");
        assert_has!(s.try_sh("inspan add x").ends(2).err, "a repository cannot set `sandbox");
    }
}

#[test]
fn an_agent_cannot_turn_the_sandbox_off_for_its_child() {
    let s = confined("");
    let id = s.add("inspan add x --no-sandbox; touch c", "");
    s.ask(id, "approval");
    assert_has!(log(&s, id), "does not choose its child's sandbox");
}

#[test]
fn without_any_tier_the_first_check_asks_once_and_a_required_sandbox_refuses() {
    let s = test_home();
    forbid_namespaces(&s);
    s.write("faults/no-landlock", "");
    let [first, second] = ["c", "d"]
        .map(|file| s.add(&format!("touch {file}"), "--auto-land --check 'touch $ROOT/ran'"));
    let ask = s.ask(first, "trust");
    s.ask(second, "trust");
    assert!(!s.path("ran").exists());
    s.answer(&ask, "trust");
    for id in [first, second, s.add_auto("touch e")] {
        assert_eq!(s.reaches(id, "done")["sandbox"], "off");
    }
    assert_has!(
        s.try_sh("inspan doctor").out,
        "off (this system does not let inspan make namespaces"
    );

    s.configure("sandbox = true");
    assert_has!(
        s.ask(s.add("touch $ROOT/agent-ran", ""), "stuck")["detail"],
        "sandbox cannot be enforced"
    );
    assert!(!s.path("agent-ran").exists());
}

#[test]
fn doctor_proves_the_tier() {
    let s = test_home();
    assert_has!(s.try_sh("inspan doctor").out, "full: a confined command could not write outside");
    forbid_namespaces(&s);
    s.write("faults/old-landlock", "");
    assert_has!(
        s.try_sh("inspan doctor").out,
        "partial (this system does not let inspan make namespaces",
        "a confined command could not write outside"
    );
    let asks = "Agents other than Claude Code and Codex ask before each command";
    let report = s.try_sh("inspan doctor").out;
    assert!(!report.contains(asks) && !report.contains("are not confined"), "{report}");
    s.write("faults/no-file-tool-guard", "");
    assert_has!(s.try_sh("inspan doctor").out, asks);
}

#[test]
fn one_tasks_changes_to_a_cache_reach_neither_the_user_nor_another_task() {
    let s = confined("setup = 'test -e ~/.cache/base || echo base >~/.cache/base'");
    s.write("user/.cache/own", "own\n");
    s.reaches(
        s.add_auto("echo first >~/.cache/own; echo first >~/.cache/base; touch ~/.cache/new c"),
        "done",
    );
    s.reaches(s.add_auto("cat ~/.cache/* >seen"), "done");
    assert_eq!(s.sh("cat seen ~/.cache/*"), "base\nown\nown");
}

#[test]
fn a_server_that_a_check_leaves_behind_ends_with_it() {
    let s = confined("");
    let id = s.add("touch c", "--check '(trap \"\" TERM; setsid sleep 600 >/dev/null 2>&1 &)'");
    s.ask(id, "approval");
    assert_eq!(s.processes().len(), 1, "only the daemon is left");
}

#[test]
fn without_namespaces_a_server_that_a_hook_hides_ends_with_it() {
    let s = confined("");
    forbid_namespaces(&s);
    let hide = "setsid env -i ROOT=$ROOT $(command -v sleep) 600 >/dev/null 2>&1 </dev/null & echo $! >pid";
    s.program("repo/.git/hooks/pre-commit", &format!("test -e pid || {{ {hide}; git add pid; }}"));
    s.reaches(s.add_auto("touch c"), "done");
    assert!(!is_alive(s.sh("cat pid").parse::<u32>().unwrap()));
}

#[test]
fn other_projects_and_documents_are_hidden_and_toolchains_among_them_are_not() {
    for has_namespaces in [true, false] {
        let mut s = confined("");
        if !has_namespaces {
            forbid_namespaces(&s);
        }
        s.new_repo("beside");
        for path in ["beside/.env", "user/code/other/.env", "user/notes.txt", "user/apps/tool/data"]
        {
            s.write(path, format!("contents of {path}\n"));
        }
        s.program("user/apps/tool/bin/tool", "cat ~/apps/tool/data");
        let path =
            format!("{}:{}", s.path("user/apps/tool/bin").display(), s.path("bin").display());
        s.set("PATH", &path);
        let read =
            "tool; cd; cat code/other/.env notes.txt ../beside/.env 2>/dev/null; cd -; touch c";
        let id = s.add(read, "--title read");
        s.ask(id, "approval");
        let log = log(&s, id);
        assert_has!(log, "contents of user/apps/tool/data");
        assert_eq!(log.matches("contents of").count(), 1, "{log}");
    }
}

#[test]
fn a_checkout_among_hidden_projects_still_leads_to_the_worktree() {
    let s = confined("");
    s.new_repo("user/code/own");
    let flags = "--repo ~/code/own --auto-land --check 'test -e \"$INSPAN_REPO/c\"'";
    s.reaches(s.add("touch c", flags), "done");
}

#[test]
fn a_dependency_that_an_agent_patches_in_a_cache_is_whole_for_the_check() {
    let s = confined("check = 'grep -q real ~/.cache/dep'");
    s.sh("mkdir -p ~/.cache; echo real >~/.cache/dep");
    let patch = "echo patched >~/.cache/dep && grep -q patched ~/.cache/dep && touch c";
    s.reaches(s.add(patch, "--auto-land"), "done");
}

#[test]
fn without_overlays_an_agent_patches_only_a_copy_of_the_caches() {
    for fault in ["no-namespaces", "no-overlays"] {
        let s = confined(
            "setup = 'mkdir -p $XDG_CACHE_HOME; cp a $XDG_CACHE_HOME/dep'\n\
             check = '! grep patched $XDG_CACHE_HOME/dep'",
        );
        s.write(&format!("faults/{fault}"), "");
        let patch = "cp $XDG_CACHE_HOME/dep c && echo patched >$XDG_CACHE_HOME/dep";
        for version in ["first", "second"] {
            s.sh(&format!("echo {version} >a; git commit -qam {version}"));
            s.reaches(s.add(patch, "--auto-land"), "done");
            assert_eq!(s.sh("cat c"), version);
        }
    }
}

#[test]
fn without_overlays_what_a_check_does_to_its_caches_reaches_no_later_check() {
    for fault in ["no-namespaces", "no-overlays"] {
        let s = confined(
            "setup = 'mkdir -p $XDG_CACHE_HOME/lib; cd $XDG_CACHE_HOME; for f in lib/dep other gone; do echo real >$f; done'\n\
             check = 'cd $XDG_CACHE_HOME; test \"$(echo $(cat lib/* other gone))\" = \"real real real\" && sh -e $OLDPWD/test'",
        );
        s.write(&format!("faults/{fault}"), "");
        s.write(
            "repo/test",
            "echo fake >lib/dep; touch -r gone lib/dep; echo added >lib/new; chmod 500 lib
             rm other gone; ln -s $ROOT/outside other",
        );
        s.sh("git add test; git commit -qm test");
        for file in ["c", "d"] {
            s.reaches(s.add(&format!("touch {file}"), "--auto-land"), "done");
        }
        assert!(!s.path("outside").exists());
    }
}

#[test]
fn without_namespaces_a_check_finds_cargos_cache_where_setup_did() {
    let s = confined(
        "setup = 'echo $CARGO_HOME >$CARGO_HOME/path'\ncheck = 'grep -x $CARGO_HOME $CARGO_HOME/path'",
    );
    forbid_namespaces(&s);
    s.reaches(s.add("touch c", "--auto-land"), "done");
}
