//! Rust's unit tests, which share a file with the code. Those in a `#[cfg(test)]` module at the top
//! level can be told apart from it. Of the others, only the names are known.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;

pub struct CodeAndTests {
    pub(crate) code: String,
    pub(crate) tests: String,
}

pub fn split(text: &str) -> CodeAndTests {
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let mut parts = CodeAndTests { code: String::new(), tests: String::new() };
    let mut rest = &lines[..];
    while let Some(first) = rest.first() {
        let length = test_module_length(rest);
        match length {
            Some(length) => parts.tests += &format!("\n{}\n", rest[..length].concat().trim_end()),
            None => parts.code += first,
        }
        rest = &rest[length.unwrap_or(1)..];
    }
    parts.code = format!("{}\n", parts.code.trim_end());
    parts
}

/// How many of these lines make up a test module, if they begin with one.
fn test_module_length(lines: &[&str]) -> Option<usize> {
    let attributes =
        lines.iter().take_while(|line| line.starts_with("#[") || line.starts_with("///"));
    let is_for_tests =
        |line: &&str| line.starts_with("#[cfg(test)]") || line.starts_with("#[cfg(all(test");
    let start = attributes.clone().count();
    let header = lines.get(start)?.trim_end();
    let is_module = header.split(' ').take(2).any(|word| word == "mod") && !header.starts_with(' ');
    if !is_module || !attributes.clone().any(is_for_tests) {
        return None;
    }
    if header.ends_with([';', '}']) {
        return Some(start + 1);
    }
    // A string in a test may have such a line too.
    let ends = (start + 1..=lines.len()).filter(|end| lines[end - 1].trim_end() == "}");
    ends.into_iter().find(|end| lines[..*end].concat().parse::<TokenStream>().is_ok())
}

/// The name of each test, and whether it is ignored.
fn tests_in(text: &str) -> Vec<(&str, bool)> {
    let mut tests = Vec::new();
    let mut is_test = false;
    let mut is_ignored = false;
    for line in text.lines().map(str::trim) {
        if let Some(attribute) = line.strip_prefix("#[") {
            let name = attribute.split([']', '(']).next().unwrap_or_default();
            is_test |= name.rsplit("::").next().is_some_and(|name| name.ends_with("test"));
            is_ignored |= line.contains("#[ignore") || line.contains(", ignore");
        }
        let mut words = line.split([' ', '(', '<']).skip_while(|word| *word != "fn");
        if let Some(name) = words.nth(1).filter(|_| !line.starts_with("//")) {
            tests.extend(is_test.then_some((name, is_ignored)));
            is_test = false;
            is_ignored = false;
        }
    }
    tests
}

pub(crate) fn has_tests(text: &str) -> bool {
    !tests_in(text).is_empty()
}

pub fn adds_tests(old: &str, new: &str) -> bool {
    let old = tests_in(old);
    tests_in(new).iter().any(|(name, _)| old.iter().all(|(known, _)| known != name))
}

/// The names of the tests that were removed, and of those that are now ignored. The files are taken
/// together, so that a test which has only moved is in neither list.
pub fn lost(old: &[&str], new: &[&str]) -> (Vec<String>, Vec<String>) {
    // For each name, the change in how many tests have it, and in how many of those run.
    let mut changes: BTreeMap<&str, (i32, i32)> = BTreeMap::new();
    for (texts, step) in [(old, -1), (new, 1)] {
        for (name, is_ignored) in texts.iter().flat_map(|text| tests_in(text)) {
            let (all, running) = changes.entry(name).or_default();
            *all += step;
            *running += if is_ignored { 0 } else { step };
        }
    }
    let names = |is_lost: fn(&(i32, i32)) -> bool| {
        let lost = changes.iter().filter(|(_, change)| is_lost(change));
        lost.map(|(name, _)| (*name).to_owned()).collect()
    };
    (names(|(all, _)| *all < 0), names(|(all, running)| *all >= 0 && *running < 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n        let _ = \"\n}\n\";\n    }\n}\n";

    #[test]
    fn a_test_module_is_parted_from_the_code_around_it() {
        let parts =
            split(&format!("fn a() {{}}\n\n{MODULE}fn b() {{}}\n#[cfg(test)]\nfn c() {{}}\n"));
        assert_eq!(parts.code, "fn a() {}\n\nfn b() {}\n#[cfg(test)]\nfn c() {}\n");
        assert_eq!(parts.tests, format!("\n{MODULE}"));
        assert_eq!(split("#[cfg(test)]\nmod tests;\n").tests, "\n#[cfg(test)]\nmod tests;\n");
    }

    #[test]
    fn a_test_that_only_moves_is_not_lost() {
        let none = Vec::<String>::new();
        let adds = vec!["adds".to_owned()];
        assert_eq!(lost(&[MODULE, ""], &["", MODULE]), (none.clone(), none.clone()));
        assert_eq!(lost(&[MODULE], &[""]), (adds.clone(), none.clone()));
        let ignored = MODULE.replace("#[test]", "#[test]\n    #[ignore = \"slow\"]");
        assert_eq!(lost(&[MODULE], &[&ignored]), (none, adds));
    }
}
