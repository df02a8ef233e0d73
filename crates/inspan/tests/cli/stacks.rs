//! `add --stack-on`.

use inspan_testkit::{assert_has, eventually};

use crate::test_home;

#[test]
fn a_stacked_task_starts_from_checked_work_follows_it_and_lands_after_it() {
    let s = test_home();
    s.add("gate below; echo $TURN >c", "--check true --title below");
    s.add("cp c d", "--check 'cp c $ROOT/seen' --title above --stack-on 1");
    s.has_reason(2, "has passed its check");
    assert_has!(s.try_sh("inspan add x --paused --after 2; inspan add y --paused --stack-on 3; inspan edit 3 --after 4").ends(2).err, "after itself");
    s.open("below");
    s.ask(2, "approval");
    assert_eq!(s.sh("inspan diff 2 --stat | cut -c1"), "d");
    s.sh("inspan approve 2");
    s.has_reason(2, "lands after task 1");

    s.sh("inspan reject 1 again");
    s.ask(1, "approval");
    eventually("the new work to be checked", || s.read("seen") == "2\n");
    s.sh("inspan approve 1; inspan wait 1 2");
    assert_eq!(s.landed(), ["above", "below"]);
    assert_eq!(
        (s.sh("cat c d; git show --format= --name-only").as_str(), s.messages_to(2).len()),
        ("2\n1\nd", 1)
    );
}

#[test]
fn a_stacked_task_asks_when_the_one_below_is_cancelled_and_can_land_without_it() {
    let s = test_home();
    s.add("touch c", "--check true");
    s.add("touch d", "--check true --stack-on 1 --auto-land");
    s.has_reason(2, "lands after task 1");
    s.sh("inspan cancel 1");
    s.answer(&s.ask(2, "stuck"), "start");
    s.reaches(2, "done");
    assert_eq!(s.sh("ls"), "a\nb\nd");
}

#[test]
fn a_task_after_one_that_does_not_land_builds_on_it_or_is_refused() {
    let s = test_home();
    s.add("touch c", "--land none --auto-land --no-check");
    let error = s.try_sh("inspan add 'touch d' --after 1").ends(2).err;
    inspan_testkit::assert_has!(error, "without its work", "--stack-on 1");
    s.reaches(s.add("touch d", "--after 1 --land none --auto-land --check 'test -f c'"), "done");

    s.add("touch e", "--paused --auto-land --no-check");
    s.add("touch f", "--after 3");
    s.sh("inspan edit 3 --land none; inspan resume 3");
    inspan_testkit::assert_has!(s.ask(4, "stuck")["question"], "did not land");
    s.sh("inspan edit 4 --stack-on 3 --land none --check 'test -f e'");
    s.approve(4);
}
