//! A snapshot of what the store holds: its tables, and the JSON in each.
//!
//! The JSON's shape is read from the source of `core`, because serde cannot describe tagged or
//! flattened types at run time. The snapshot leaves out the names of Rust types, so it changes only
//! when the stored data does.

#![cfg(test)]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use inspan_store::{Store, VERSION};
use inspan_sys::{Lock, files};
use rusqlite::Connection;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Fields, GenericArgument, Ident, Item, PathArguments, Token, Type, Variant};

const CORE: &str = "../core/src";
const RELEASED_HOMES: &str = "../inspan/tests/homes";
const SNAPSHOT: &str = "tests/stored_shape.txt";

/// Each table that holds JSON, and the type of that JSON.
const RECORDS: [(&str, &str); 12] = [
    ("tasks", "Task"),
    ("specs", "TaskSpec"),
    ("runs", "RunRecord"),
    ("events", "Event"),
    ("artifacts", "Artifact"),
    ("spans", "Span"),
    ("requests", "CommandReply"),
    ("schedules", "Schedule"),
    ("imports", "ImportRecord"),
    ("grants", "Grant"),
    ("counters", "IdCounters"),
    ("ledger", "CrossTaskState"),
];

/// The types from outside `core` that a record may hold. Any other name must be defined there.
const EXTERNAL: &str = "bool u8 u16 u32 u64 usize i32 i64 f64 str String PathBuf Duration \
    Timestamp Date Value Option Vec VecDeque BTreeSet BTreeMap Result";

/// Types that are not stored but share a name with one that is, each with a part of its path.
const NAMESAKES: [(&str, &str); 1] = [("Settings", "sandbox")];

#[test]
fn the_snapshot_of_the_stored_shape_is_current() {
    let mut shape = Shape::default();
    for entry in walkdir::WalkDir::new(CORE).sort_by_file_name() {
        shape.read_definitions(entry.unwrap().path());
    }
    for (table, name) in RECORDS {
        shape.describe(&syn::parse_str(name).unwrap(), Path::new(""), table);
    }
    let records = Vec::from_iter(shape.sections.into_values()).join("\n");
    let current = format!("format {VERSION}\n\n{}\n{records}", tables());

    let is_released = files::children(Path::new(RELEASED_HOMES)).any(|home| {
        // The format is SQLite's `user_version`, at this place in the header.
        fs::read(home.join("home/inspan.db")).unwrap()[60..64] == VERSION.to_be_bytes()
    });
    if std::env::var_os("UPDATE_DOCS").is_some() && !is_released {
        fs::write(SNAPSHOT, &current).unwrap();
    }
    let snapshot = fs::read_to_string(SNAPSHOT).unwrap();
    let format = VERSION + u32::from(is_released);
    assert!(
        snapshot == current,
        "a stored type has changed, first at {:?}. Convert old records in \
         src/migrations/format_{format}.rs, then run: UPDATE_DOCS=1 cargo test --workspace current",
        snapshot.lines().zip(current.lines()).find(|(old, new)| old != new)
    );
}

/// The SQL of a new database.
fn tables() -> String {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    let lock = Lock::try_take(&dir.path().join("lock")).unwrap().unwrap();
    Store::open(&path, &lock).unwrap();
    let connection = Connection::open(path).unwrap();
    let sql = "SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY tbl_name, type DESC, name";
    let mut statement = connection.prepare(sql).unwrap();
    let rows = statement.query_map([], |row| row.get::<_, String>(0)).unwrap();
    rows.map(|sql| Vec::from_iter(sql.unwrap().split_whitespace()).join(" ") + "\n").collect()
}

#[derive(Default)]
struct Shape {
    /// By name, with the file of each.
    definitions: BTreeMap<String, Vec<(PathBuf, Item)>>,
    /// A struct or enum is labelled with the first place where it is stored.
    labels: BTreeMap<(PathBuf, String), String>,
    /// The text for each label.
    sections: BTreeMap<String, String>,
}

impl Shape {
    fn read_definitions(&mut self, file: &Path) {
        if file.extension().is_none_or(|extension| extension != "rs") {
            return;
        }
        for item in syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items {
            let item = expand_macro(item);
            let (name, attributes) = match &item {
                Item::Struct(item) => (&item.ident, &item.attrs),
                Item::Enum(item) => (&item.ident, &item.attrs),
                _ => continue,
            };
            let is_namesake = NAMESAKES.iter().any(|(namesake, module)| {
                name == namesake && file.to_string_lossy().contains(module)
            });
            if arguments_of("derive", attributes).contains("Serialize") && !is_namesake {
                let definitions = self.definitions.entry(name.to_string()).or_default();
                definitions.push((file.to_owned(), item));
            }
        }
    }

    /// Describes a type that `file` mentions, and that is stored at `place`.
    fn describe(&mut self, kind: &Type, file: &Path, place: &str) -> String {
        let segment = match kind {
            Type::Path(path) => path.path.segments.last().unwrap(),
            Type::Tuple(tuple) => return format!("({})", self.list(&tuple.elems, file, place)),
            Type::Array(array) => return format!("[{}]", self.describe(&array.elem, file, place)),
            _ => panic!("{place} has a kind of type that this test cannot describe"),
        };
        let mut arguments = Vec::new();
        if let PathArguments::AngleBracketed(generics) = &segment.arguments {
            for argument in &generics.args {
                if let GenericArgument::Type(argument) = argument {
                    arguments.push(argument);
                }
            }
        }
        let arguments = self.list(arguments, file, place);
        match segment.ident.to_string().as_str() {
            "Arc" | "Box" | "CowArc" => arguments,
            name if self.definitions.contains_key(name) => self.define(name, file, place),
            name if !EXTERNAL.split(' ').any(|external| external == name) => {
                panic!("{place} holds a {name}, which is neither in core nor in EXTERNAL")
            }
            name if arguments.is_empty() => name.to_owned(),
            name => format!("{name}<{arguments}>"),
        }
    }

    fn list<'a>(
        &mut self,
        kinds: impl IntoIterator<Item = &'a Type>,
        file: &Path,
        place: &str,
    ) -> String {
        let described = kinds.into_iter().enumerate().map(|(index, kind)| match index {
            0 => self.describe(kind, file, place),
            _ => self.describe(kind, file, &format!("{place}.{index}")),
        });
        Vec::from_iter(described).join(", ")
    }

    /// Adds the section of a struct or enum, and returns its label.
    fn define(&mut self, name: &str, used_in: &Path, place: &str) -> String {
        let (file, item) = match self.definitions[name].as_slice() {
            [only] => only.clone(),
            several => match several.iter().find(|(file, _)| file == used_in) {
                Some(local) => local.clone(),
                None => panic!("{place} holds a {name}, and core has several: see NAMESAKES"),
            },
        };
        let key = (file.clone(), name.to_owned());
        if let Some(label) = self.labels.get(&key) {
            return label.clone();
        }
        let label = format!("@{place}");
        self.labels.insert(key.clone(), label.clone());
        let (attributes, lines) = match &item {
            Item::Struct(item) => (&item.attrs, self.fields(&item.fields, &file, place)),
            Item::Enum(item) => {
                let variants = item.variants.iter().map(|variant| {
                    let name = &variant.ident;
                    let fields = self.fields(&variant.fields, &file, &format!("{place}.{name}"));
                    format!("| {name}{} {}", serde_options(&variant.attrs), fields.join(", "))
                });
                (&item.attrs, variants.collect())
            }
            _ => unreachable!(),
        };
        // An id is stored as the number or string inside it.
        if arguments_of("serde", attributes) == "transparent" {
            self.labels.insert(key, lines[0].clone());
            return lines[0].clone();
        }
        let mut section = format!("{label}{}\n", serde_options(attributes));
        section.extend(lines.iter().map(|line| format!("    {}\n", line.trim_end())));
        self.sections.insert(label.clone(), section);
        label
    }

    fn fields(&mut self, fields: &Fields, file: &Path, place: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            let options = serde_options(&field.attrs);
            match &field.ident {
                _ if options == " [skip]" => {}
                Some(name) => {
                    let kind = self.describe(&field.ty, file, &format!("{place}.{name}"));
                    lines.push(format!("{name}: {kind}{options}"));
                }
                None => {
                    lines.push(
                        self.describe(&field.ty, file, &format!("{place}.{index}")) + &options,
                    );
                }
            }
        }
        lines
    }
}

/// Stands in for the macros of `core` that define stored types.
fn expand_macro(item: Item) -> Item {
    let Item::Macro(call) = &item else { return item };
    if call.mac.path.is_ident("jobs") {
        let jobs = call.mac.parse_body_with(parse_jobs).unwrap();
        return syn::parse_quote!(#[derive(Serialize)] #[serde(rename_all = "snake_case")] enum Job { #(#jobs),* });
    }
    let Ok((name, variants)) = call.mac.parse_body_with(parse_macro_body) else { return item };
    if call.mac.path.is_ident("number_id") {
        syn::parse_quote!(#[derive(Serialize)] #[serde(transparent)] struct #name(u32);)
    } else if call.mac.path.is_ident("word_enum") {
        let words = variants.iter().map(|variant| &variant.discriminant.as_ref().unwrap().1);
        syn::parse_quote!(#[derive(Serialize)] #[serde(one_of(#(#words),*))] enum #name {})
    } else {
        item
    }
}

/// `trait Group { Variant { inputs } => method -> Outcome; ... } ...`.
fn parse_jobs(input: ParseStream) -> syn::Result<Vec<Variant>> {
    let mut jobs = Vec::new();
    while !input.is_empty() {
        input.call(Attribute::parse_outer)?;
        input.parse::<Token![trait]>()?;
        input.parse::<Ident>()?;
        let group;
        syn::braced!(group in input);
        while !group.is_empty() {
            let attrs = group.call(Attribute::parse_outer)?;
            let ident = group.parse()?;
            let has_inputs = group.peek(syn::token::Brace);
            let fields =
                if has_inputs { syn::Fields::Named(group.parse()?) } else { syn::Fields::Unit };
            jobs.push(Variant { attrs, ident, fields, discriminant: None });
            group.parse::<Token![=>]>()?;
            group.parse::<Ident>()?;
            group.parse::<syn::ReturnType>()?;
            group.parse::<Token![;]>()?;
        }
    }
    Ok(jobs)
}

/// `Name`, or `Name { Variant = "word", ... }`.
fn parse_macro_body(input: ParseStream) -> syn::Result<(Ident, Vec<Variant>)> {
    input.call(Attribute::parse_outer)?;
    let name = input.parse()?;
    if input.is_empty() {
        return Ok((name, Vec::new()));
    }
    let inside;
    syn::braced!(inside in input);
    Ok((name, inside.parse_terminated(Variant::parse, Token![,])?.into_iter().collect()))
}

fn arguments_of(name: &str, attributes: &[Attribute]) -> String {
    let lists = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    let lists = lists.map(|attribute| attribute.meta.require_list().unwrap().tokens.to_string());
    Vec::from_iter(lists).join(", ").replace(" ,", ",")
}

fn serde_options(attributes: &[Attribute]) -> String {
    match arguments_of("serde", attributes).as_str() {
        "" => String::new(),
        options => format!(" [{options}]"),
    }
}
