//! How fast the boards open and answer, with 10,000 tasks, a 50 MB log and a 20,000-line diff.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use inspan_sys::files;
use inspan_testkit::CommandOutput;

use super::fixture::BenchFixture;
use super::report::{Target, median, row};

const REPEATS: usize = 5;
const TASKS: u32 = 10_000;
const LOG: &str = "yes 'a line of output, about as long as a compiler would print it' | head -c 50000000; echo LOG_END; touch c";
const DIFF: &str = r#"seq 19999 | sed 's/.*/pub fn f&(x: u32) -> \&str { if x > & { "over" } else { "under" } } \/\/ &/' >big.rs; echo DIFF_END >>big.rs"#;

/// What is measured, the keys that do it, and what then shows.
const KEYS: [(&str, &str, &str); 8] = [
    ("move to the next ask", "j", "▌ approval   2"),
    ("open a 20,000-line diff", "d", "f10("),
    ("go to its end", "G", "DIFF_END"),
    ("go back to the board", "q", "Inbox"),
    ("move to the first ask", "g", "▌ approval   1"),
    ("open a 50 MB log", "\r", "LOG_END"),
    ("go back to the board, again", "q", "Inbox"),
    ("search all tasks for the oldest", "/needle", "Haystack"),
];

pub(super) fn run(inspan: &Path) -> Result<()> {
    let home = seeded(inspan)?;
    let mut times: BTreeMap<usize, Vec<Duration>> = BTreeMap::new();
    for _ in 0..REPEATS {
        let start = Instant::now();
        let mut terminal = home.terminal(&[], 100);
        terminal.shows("Inbox");
        times.entry(0).or_default().push(start.elapsed());
        for (index, (_, keys, shown)) in KEYS.iter().enumerate() {
            let start = Instant::now();
            terminal.press(keys);
            terminal.shows(shown);
            times.entry(index + 1).or_default().push(start.elapsed());
        }
    }
    let names = ["open with 10,000 tasks"].into_iter().chain(KEYS.map(|(name, ..)| name));
    names
        .zip(times.into_values())
        .for_each(|(name, times)| report(&format!("Terminal board: {name}"), times));

    let path = std::env::var_os("PATH");
    let find = |name| {
        files::find_program(name, path.as_deref())
            .with_context(|| format!("the web page's part needs {name}"))
    };
    crate::pinned_programs::install_browser_driver()?;
    home.link("node", &find("node")?);
    let mut node = home.command("node");
    node.arg(crate::root().join("xtask/src/bench/browser/boards.js")).arg(REPEATS.to_string());
    let measured = CommandOutput::of(node.env("CHROMIUM", find("chromium")?)).ends(0).out;
    for (name, millis) in serde_json::from_str::<Vec<(String, Vec<f64>)>>(&measured)? {
        report(
            &format!("Web page: {name}"),
            millis.into_iter().map(|time| Duration::from_secs_f64(time / 1e3)).collect(),
        );
    }
    Ok(())
}

/// Tasks 1 and 2 wait for approval, with the log and the diff. The rest are copies of one that has
/// landed and of a draft, half and half.
fn seeded(inspan: &Path) -> Result<BenchFixture> {
    let fixture = BenchFixture::new(inspan, 3, "")?;
    let home = &fixture.home;
    home.configure("log_limit = '100MiB'");
    home.ask(home.add(LOG, "--title log --check true"), "approval");
    home.ask(home.add(DIFF, "--title diff --check true"), "approval");
    home.reaches(home.add("touch needle", "--title Haystack --auto-land --check true"), "done");
    home.reaches(home.add_auto("touch landed"), "done");
    home.add("a draft", "--paused");
    fixture.copy_tasks([4, 5], TASKS)?;
    Ok(fixture)
}

fn report(work: &str, times: Vec<Duration>) {
    row(work, median(times), None, Target::None);
}
