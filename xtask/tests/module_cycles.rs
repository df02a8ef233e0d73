//! Imports among a crate's top-level modules point one way, and the architecture page draws them.
//!
//! A name that the crate root re-exports counts as an import of the module that it comes from. The
//! root itself, and modules named `tests`, may import anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

const MARKER: &str = "<!-- generated: imports -->";

/// For each top-level module, the others that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn imports_by_crate() -> Result<BTreeMap<String, Imports>> {
    let mut crates = BTreeMap::new();
    for entry in std::fs::read_dir(root().join("crates"))? {
        let entry = entry?;
        let src = entry.path().join("src");
        if src.is_dir() {
            crates.insert(entry.file_name().to_string_lossy().into_owned(), imports(&src)?);
        }
    }
    Ok(crates)
}

#[test]
fn top_level_modules_have_no_import_cycles() -> Result<()> {
    let mut cycles = Vec::new();
    for (name, imports) in imports_by_crate()? {
        cycles.extend(find_cycle(&imports).map(|cycle| format!("{name}: {}", cycle.join(" -> "))));
    }
    assert!(cycles.is_empty(), "import cycles:\n{}", cycles.join("\n"));
    Ok(())
}

#[test]
fn the_drawing_of_the_imports_is_current() -> Result<()> {
    let mut table = "| Crate | Top-level modules |\n|---|---|\n".to_owned();
    for (name, imports) in imports_by_crate()? {
        if imports.len() > 1 {
            table += &format!("| `{name}` | {} |\n", layers(&imports).join(" → "));
        }
    }
    let path = root().join("docs/architecture.md");
    let page = std::fs::read_to_string(&path)?;
    let (before, rest) = page.split_once(MARKER).context("the page has no drawing")?;
    let (_, after) = rest.split_once("<!-- end -->").context("the drawing has no end")?;
    let current = format!("{before}{MARKER}\n\n{table}\n<!-- end -->{after}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, current)?;
    } else {
        assert!(page == current, "docs/architecture.md is out of date; run with UPDATE_DOCS=1");
    }
    Ok(())
}

/// The modules in groups, each of which imports only from later groups. Cycles are left out.
fn layers(imports: &Imports) -> Vec<String> {
    let mut left: BTreeSet<&str> = imports.keys().map(String::as_str).collect();
    let mut layers = Vec::new();
    loop {
        let is_leaf =
            |module: &&str| !imports[*module].iter().any(|other| left.contains(other.as_str()));
        let leaves: Vec<&str> = left.iter().copied().filter(is_leaf).collect();
        if leaves.is_empty() {
            return layers;
        }
        left.retain(|module| !leaves.contains(module));
        layers.insert(0, leaves.join(", "));
    }
}

#[test]
fn a_cycle_is_found_through_any_kind_of_path() -> Result<()> {
    let cycle_with = |text_of_b: &str| -> Result<Option<Vec<String>>> {
        let src = tempfile::tempdir()?;
        let write = |name, text| std::fs::write(src.path().join(name), text);
        std::fs::create_dir(src.path().join("b"))?;
        write("lib.rs", "mod a; mod b; mod c; pub use self::a::{Named}; pub use c::*;")?;
        write("a.rs", "use super::b::B; pub struct Named;")?;
        write("c.rs", "use crate::a; pub struct Globbed;")?;
        write("b/inner.rs", text_of_b)?;
        Ok(find_cycle(&imports(src.path())?))
    };
    for text in [
        "use crate::a::A;",
        "use crate::{b::B, a};",
        "use super::super::a;",
        "use crate::Named;",
        "use crate::Globbed;",
        "fn f() { println!(\"{}\", crate::a::f()) }",
    ] {
        assert!(cycle_with(text)?.is_some(), "{text}");
    }
    for text in
        ["use super::a;", "pub(crate) struct B;", "// use crate::a;", "mod tests { use crate::a; }"]
    {
        assert_eq!(cycle_with(text)?, None, "{text}");
    }
    Ok(())
}

fn imports(src: &Path) -> Result<Imports> {
    let mut root = Vec::new();
    // For each module, the names that it takes from the crate root, and those that it defines.
    let mut used = Imports::new();
    let mut defined = Imports::new();
    for entry in WalkDir::new(src) {
        let path = entry?.into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        let text = std::fs::read_to_string(&path)?;
        let tokens = words(text.parse().map_err(|error| anyhow!("{}: {error}", path.display()))?);
        let module_path = path.strip_prefix(src)?.with_extension("");
        let parts: Vec<_> = module_path.iter().filter(|part| *part != "mod").collect();
        let module = parts[0].to_string_lossy().into_owned();
        if module == "lib" || module == "main" {
            root.extend(tokens);
        } else if !parts.iter().any(|part| *part == "tests") {
            used.entry(module.clone()).or_default().extend(names_from_root(&tokens, parts.len()));
            defined.entry(module).or_default().extend(public_names(&tokens));
        }
    }
    let mut origins: BTreeMap<&String, &String> = BTreeMap::new();
    for statement in root.split(|word| word == ";") {
        let mut path = statement.iter().skip_while(|word| *word != "use");
        let Some(module) = path.find(|word| used.contains_key(*word)) else { continue };
        let names = path.filter(|word| word.starts_with(char::is_alphabetic));
        origins.extend(names.map(|name| (name, module)));
        if statement.iter().any(|word| word == "*") {
            origins.extend(defined[module].iter().map(|name| (name, module)));
        }
    }
    origins.extend(used.keys().map(|module| (module, module)));
    let resolve = |(module, names): (&String, &BTreeSet<String>)| {
        let others = names.iter().filter_map(|name| origins.get(name).copied());
        (module.clone(), others.filter(|other| *other != module).cloned().collect())
    };
    Ok(used.iter().map(resolve).collect())
}

/// The identifiers and punctuation, with `{` and `}` around every group, and without `mod tests`.
fn words(tokens: TokenStream) -> Vec<String> {
    let mut all: Vec<String> = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Group(_) if all.ends_with(&["mod".into(), "tests".into()]) => {}
            TokenTree::Group(group) => {
                all.push("{".into());
                all.extend(words(group.stream()));
                all.push("}".into());
            }
            TokenTree::Punct(colon) if colon.as_char() == ':' => {}
            TokenTree::Literal(_) => {}
            other => all.push(other.to_string()),
        }
    }
    all
}

/// The first segment of each path that starts at the crate root, in a module `depth` below it.
fn names_from_root(words: &[String], depth: usize) -> Vec<String> {
    let mut names = Vec::new();
    for start in 1..words.len() {
        let (before, after) = words.split_at(start);
        let supers = before.iter().rev().take_while(|word| *word == "super").count();
        if before[start - 1] != "crate" && supers != depth {
            continue;
        }
        if after[0] != "{" {
            names.push(after[0].clone());
            continue;
        }
        let mut level = 0;
        for pair in after.windows(2) {
            level += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
            match level {
                0 => break,
                1 if pair[0] == "{" || pair[0] == "," => names.push(pair[1].clone()),
                _ => {}
            }
        }
    }
    names
}

fn public_names(words: &[String]) -> Vec<String> {
    const ITEMS: [&str; 7] = ["const", "enum", "fn", "static", "struct", "trait", "type"];
    let mut names = Vec::new();
    let mut level = 0;
    for window in words.windows(3) {
        level += i32::from(window[0] == "{") - i32::from(window[0] == "}");
        if level == 0 && window[0] == "pub" && ITEMS.contains(&window[1].as_str()) {
            names.push(window[2].clone());
        }
    }
    names
}

/// The modules of one cycle, with the first repeated at the end.
fn find_cycle(imports: &Imports) -> Option<Vec<String>> {
    // Remove modules that import nothing that is left. Each of the rest leads into a cycle.
    let mut left: BTreeSet<&String> = imports.keys().collect();
    let next = |left: &BTreeSet<&String>, module: &String| {
        imports[module].iter().find(|other| left.contains(other))
    };
    while let Some(&leaf) = left.iter().find(|module| next(&left, module).is_none()) {
        left.remove(leaf);
    }
    let mut path = vec![(*left.first()?).clone()];
    loop {
        let module = next(&left, path.last()?)?;
        let seen = path.iter().position(|earlier| earlier == module);
        path.push(module.clone());
        if let Some(start) = seen {
            return Some(path.split_off(start));
        }
    }
}
