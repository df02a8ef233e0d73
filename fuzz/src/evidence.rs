//! A change to one file, as the evidence reads it. Lines of `====` separate its path, the check's
//! command, and its text before and after.

use inspan_evidence::{
    ParsedCheckCommands, inline_tests, manifest_test_config, secret_scan, test_file_patterns,
};

pub(crate) fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut parts = text.split("\n====\n");
    let [path, check, old, new] = [(); 4].map(|()| parts.next().unwrap_or_default());

    let mut commands = ParsedCheckCommands::new(&[check]);
    commands.follow(|script| (script == path).then(|| old.to_owned()));
    commands.runs(path);
    test_file_patterns::role(path, None);
    test_file_patterns::can_stop_other_tests(new);
    test_file_patterns::test_declarations(new).for_each(drop);
    secret_scan::in_message(new, &[]);
    inline_tests::split(new);
    inline_tests::lost(&[old], &[new]);

    if manifest_test_config::has_test_settings(path) {
        manifest_test_config::restore(path, old, new, &commands);
    }

    // Tests that did not change are neither new nor lost.
    assert!(!inline_tests::adds_tests(old, old));
    assert_eq!(inline_tests::lost(&[old], &[old]), Default::default());
}
