//! The manual stays true: its walkthrough prints what it shows, and its links resolve.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_sys::files;
use inspan_testkit::{CommandOutput, TestHome};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::test_home;

/// The walkthrough's agent. Its first fix is wrong, so that the page can show a repair.
const AGENT: &str = r#"
case $(cat) in
*"Fix the typo"*) sed -i s/Helo/Hallo/ greet.sh; echo "I fixed the typo." ;;
*"Write a README"*) echo "Greets people." >README; echo "I wrote the README." ;;
*"how to run"*) echo "Run: sh greet.sh NAME" >>README; echo "I added the command." ;;
*) sed -i s/Hallo/Hello/ greet.sh; echo "The test expects Hello. I changed it to that." ;;
esac
"#;

fn root() -> PathBuf {
    files::resolve(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
}

/// Runs the `$` lines of the page's `console` blocks, and returns the page with their real output.
fn run_page(s: &TestHome, page: &str) -> String {
    let mut dir = s.path("user");
    let mut in_console = false;
    let mut result = String::new();
    for line in page.lines() {
        if line.starts_with("```") {
            in_console = line == "```console";
        } else if in_console && !line.starts_with("$ ") {
            continue;
        }
        result += line;
        result += "\n";
        if in_console && let Some(command) = line.strip_prefix("$ ") {
            if let Some(name) = command.strip_prefix("cd ") {
                dir.push(name);
            } else {
                result += &output_of(s, &dir, command);
            }
        }
    }
    result
}

/// Both output streams, with the paths that an ordinary user would see.
fn output_of(s: &TestHome, dir: &Path, command: &str) -> String {
    let script = format!("exec 2>&1; {command}");
    let ran = CommandOutput::of(s.command("sh").args(["-c", &script]).current_dir(dir));
    // `wait` exits with 3 when a task needs the user.
    assert!(matches!(ran.code, 0 | 3), "`{command}` failed: {ran:?}");
    let root = s.root.display();
    let output = ran
        .out
        .replace(&format!("{root}/home/config.toml"), "/home/me/.config/inspan/config.toml")
        .replace(&format!("{root}/home"), "/home/me/.local/share/inspan")
        .replace(&format!("{root}/user"), "/home/me");
    output.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// The words of each line, without what differs between runs: commit ids, durations and times.
fn stable_words(page: &str) -> Vec<Vec<&str>> {
    let varies = |word: &str| {
        let is_commit = word.len() >= 7 && word.chars().all(|c| c.is_ascii_hexdigit());
        let is_duration =
            word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with(['s', 'm']);
        is_commit || is_duration
    };
    page.lines()
        .map(|line| line.split_once("(since ").map_or(line, |(before, _)| before))
        .map(|line| {
            line.split([' ', '(', ','])
                .map(|word| word.trim_end_matches('.'))
                .filter(|word| !word.is_empty() && !varies(word))
                .collect()
        })
        .collect()
}

#[test]
fn the_walkthrough_shows_real_output() {
    let s = test_home();
    s.write("agent.sh", AGENT);
    let path = root().join("docs/getting-started.md");
    let page = fs::read_to_string(&path).unwrap();
    let actual = run_page(&s, &page);
    assert_eq!(s.sh("git -C $HOME/greeter rev-list --count main"), "3", "{actual}");
    if stable_words(&actual) == stable_words(&page) {
        return;
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, actual).unwrap();
    } else {
        panic!(
            "{} is out of date. Run this test with UPDATE_DOCS=1 to make it:\n{actual}",
            path.display()
        );
    }
}

fn parse(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// The anchors that GitHub gives a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in parse(text) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn links(text: &str) -> Vec<String> {
    let target = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(dest_url.to_string())
        }
        _ => None,
    };
    parse(text).filter_map(target).collect()
}

fn pages_in(dir: &Path) -> Vec<PathBuf> {
    files::children(dir).filter(|path| path.extension().is_some_and(|ext| ext == "md")).collect()
}

#[test]
fn every_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for page in [pages_in(&root()), pages_in(&root().join("docs"))].concat() {
        for link in links(&fs::read_to_string(&page).unwrap()) {
            if link.starts_with("https://") {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let has_anchor =
                anchor.is_empty() || anchors(&text).iter().any(|known| known == anchor);
            if !target.exists() || !has_anchor {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn the_readme_links_to_every_page() {
    let links = links(&fs::read_to_string(root().join("README.md")).unwrap());
    for page in pages_in(&root().join("docs")) {
        assert!(
            links.iter().any(|link| root().join(link) == page),
            "no link to {}",
            page.display()
        );
    }
}
