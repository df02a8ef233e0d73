//! Reading the totals that test runners print. Other output gives no counts.

use inspan_core::check::TestCounts;
use inspan_core::text;

/// The sum over every runner that the check ran. `None` if none printed its totals.
pub fn test_counts(output: &str) -> Option<TestCounts> {
    let output = text::printable(output);
    let mut total: Option<TestCounts> = None;
    let mut failed_files = 0;
    let mut unittest_ran = None;
    for line in output.lines() {
        let bare = line.trim_matches([' ', '\t', '=']);
        if let Some(files) = after(bare, &["Test Suites:", "Test Files "]) {
            failed_files += tally(files).failed;
        }
        let counts = match unittest_ran {
            Some(ran) if !bare.is_empty() => unittest(ran, bare),
            _ => summary(line, bare).or_else(|| go_test(bare)),
        };
        if !bare.is_empty() {
            let ran = bare.strip_prefix("Ran ").filter(|rest| rest.contains(" in "));
            unittest_ran = ran.and_then(|rest| rest.split(' ').next()?.parse().ok());
        }
        if let Some(counts) = counts {
            let total = total.get_or_insert_default();
            total.passed = total.passed.saturating_add(counts.passed);
            total.failed = total.failed.saturating_add(counts.failed);
            total.skipped = total.skipped.saturating_add(counts.skipped);
        }
    }
    // Without `-v`, Go prints only the tests that fail.
    if output.contains("--- FAIL: ") && !output.contains("=== RUN ") {
        return None;
    }
    // A file that cannot be loaded has no failed test, and is a failure all the same.
    total.map(|total| TestCounts { failed: total.failed.max(failed_files), ..total })
}

fn after<'a>(line: &'a str, starts: &[&str]) -> Option<&'a str> {
    starts.iter().find_map(|start| line.strip_prefix(start))
}

/// A line of totals. `bare` is the line without the white space and the `=` around it.
fn summary(line: &str, bare: &str) -> Option<TestCounts> {
    let words: Vec<&str> = bare.split_whitespace().collect();
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    match words[..] {
        // cargo, jest, vitest and nextest.
        ["test", "result:", ..] | ["Tests:", ..] => Some(tally(bare)),
        ["Tests", count, ..] if is_number(count) => Some(tally(bare)),
        ["Summary", ..] if bare.contains(" run: ") => Some(tally(bare)),
        // pytest.
        ["no", "tests", "ran", "in", ..] => Some(TestCounts::default()),
        [count, word, ..] if is_number(count) && is_pytest(bare, word) => Some(tally(bare)),
        // mocha, ava and bun.
        [count, "passing", _]
        | [count, "pending" | "failing" | "pass" | "fail" | "skip" | "todo"]
        | [count, "test" | "tests", "passed" | "failed" | "skipped" | "todo"]
            if is_number(count) && line.starts_with(' ') =>
        {
            Some(tally(&bare.replace(" tests ", " ").replace(" test ", " ")))
        }
        // node:test and tape. A subtest's totals are indented.
        ["#" | "ℹ", word, count] if is_number(count) && !line.starts_with(' ') => {
            Some(tally(&format!("{count} {word}"))).filter(|_| kind_of(word).is_some())
        }
        // tap.
        ["#", "{", "total:", ..] if !line.starts_with(' ') => {
            let pairs = words[2..].chunks_exact(2).map(|pair| format!("{} {} ", pair[1], pair[0]));
            Some(tally(&pairs.collect::<String>()))
        }
        // RSpec and minitest.
        [count, "example," | "examples," | "runs,", ..] if bare.contains(" failure") => {
            let others = tally(bare);
            let passed = count.parse::<u32>().ok()?.checked_sub(others.failed + others.skipped)?;
            Some(TestCounts { passed, ..others })
        }
        _ => None,
    }
}

fn is_pytest(line: &str, first_word: &str) -> bool {
    let time =
        line.rsplit_once(" in ").and_then(|(_, time)| time.split(' ').next()?.strip_suffix('s'));
    time.is_some_and(|seconds| seconds.parse::<f64>().is_ok())
        && kind_of(first_word.trim_end_matches(',')).is_some()
}

/// `OK (skipped=1)`, after `Ran 5 tests in 0.1s`.
fn unittest(ran: u32, line: &str) -> Option<TestCounts> {
    let details = after(line, &["OK", "FAILED", "NO TESTS RAN"])?;
    let pairs = details.split(['(', ',', ')']).filter_map(|pair| pair.trim().split_once('='));
    let pairs = pairs
        .map(|(word, count)| format!("{count} {} ", word.replace("expected failures", "skipped")));
    let others = tally(&pairs.collect::<String>());
    Some(TestCounts { passed: ran.saturating_sub(others.failed + others.skipped), ..others })
}

fn go_test(line: &str) -> Option<TestCounts> {
    let (result, _) = line.strip_prefix("--- ")?.split_once(": ")?;
    ["PASS", "FAIL", "SKIP"]
        .contains(&result)
        .then(|| tally(&format!("1 {}", result.to_lowercase())))
}

/// Adds up each number that a known word follows, as in `3 passed, 1 skipped`.
fn tally(line: &str) -> TestCounts {
    let words: Vec<&str> =
        line.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut counts = TestCounts::default();
    for pair in words.windows(2) {
        if let (Ok(count), Some(field)) = (pair[0].parse::<u32>(), kind_of(pair[1])) {
            let total = field(&mut counts);
            *total = total.saturating_add(count);
        }
    }
    counts
}

/// The total that a runner's word counts towards.
fn kind_of(word: &str) -> Option<fn(&mut TestCounts) -> &mut u32> {
    match word {
        "pass" | "passed" | "passing" | "xpassed" => Some(|counts| &mut counts.passed),
        "cancelled" | "error" | "errors" | "fail" | "failed" | "failing" | "failure"
        | "failures" => Some(|counts| &mut counts.failed),
        "deselected" | "filtered" | "ignored" | "pending" | "skip" | "skipped" | "skips"
        | "todo" | "xfailed" => Some(|counts| &mut counts.skipped),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runner_is_read_as_it_prints() {
        let cases = [
            (
                "\x1b[32m===== 5 passed, 1 skipped, 1 deselected, 3 warnings in 0.12s =====\x1b[0m",
                (5, 0, 2),
            ),
            ("1 failed, 4 passed, 1 error in 62.10s (0:01:02)", (4, 2, 0)),
            ("297 skipped in 0.31s", (0, 0, 297)),
            ("Ran 6 tests in 0.001s\n\nFAILED (failures=1, skipped=2)", (3, 1, 2)),
            ("Ran 2 tests in 0.001s\n\nOK", (2, 0, 0)),
            (
                "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s\n\
                 test result: FAILED. 2 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.00s",
                (5, 1, 1),
            ),
            ("     Summary [   0.1s] 5 tests run: 5 passed, 2 skipped", (5, 0, 2)),
            (
                "Test Suites: 1 failed, 1 passed, 2 total\nTests:       1 skipped, 3 passed, 4 total",
                (3, 1, 1),
            ),
            (" Test Files  2 passed (2)\n      Tests  3 passed | 1 skipped (4)", (3, 0, 1)),
            ("  12 passing (8ms)\n  1 pending\n  2 failing", (12, 2, 1)),
            ("  3 tests passed\n  1 test skipped", (3, 0, 1)),
            (
                "ℹ tests 4\nℹ suites 0\nℹ pass 3\nℹ fail 0\nℹ cancelled 0\nℹ skipped 1\nℹ todo 0",
                (3, 0, 1),
            ),
            ("# { total: 5, pass: 4, skip: 1 }", (4, 0, 1)),
            ("10 examples, 1 failure, 2 pending", (7, 1, 2)),
            ("10 runs, 20 assertions, 0 failures, 1 errors, 1 skips", (8, 1, 1)),
            ("=== RUN   TestA\n--- PASS: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)", (1, 0, 1)),
        ];
        for (output, (passed, failed, skipped)) in cases {
            assert_eq!(
                test_counts(output),
                Some(TestCounts { passed, failed, skipped }),
                "{output}"
            );
        }
    }

    #[test]
    fn output_without_totals_gives_no_counts() {
        for output in [
            "ok  \texample.com/a\t0.002s",
            "--- FAIL: TestA (0.00s)\nFAIL",
            "3 files changed in 2s",
            "",
        ] {
            assert_eq!(test_counts(output), None, "{output}");
        }
    }
}
