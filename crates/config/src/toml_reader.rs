//! Reading a TOML table so that every fault has a line, and every unknown key a suggestion.

use std::io::Read;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use inspan_core::{input_limits, text};
use inspan_sys::files::{self, TextError};
use toml_edit::{Document, Item, TableLike};

use crate::value_types::{SettingType, absolute, wrappers};
use crate::{ConfigError, nearest};

/// A config file's name and text.
pub(crate) struct File<'a> {
    name: &'a str,
    text: &'a str,
    /// What `~` stands for in its paths.
    pub(crate) user_home: Option<&'a Path>,
}

pub(crate) struct Table<'a> {
    file: &'a File<'a>,
    entries: &'a dyn TableLike,
    /// The keys that have been asked for, which are thereby the valid ones.
    valid: Vec<&'static str>,
    forbidden: Vec<&'static str>,
}

pub(crate) fn read(name: &str, source: impl Read) -> Result<String, ConfigError> {
    files::read_text(source, input_limits::CONFIG_BYTES).map_err(|error| {
        let (line, problem, remedy) = match error {
            TextError::TooLarge => (None, "it is over the limit of 1 MiB".to_owned(), "shorten it"),
            TextError::NotText { line } => (Some(line), error.to_string(), "save it as UTF-8"),
            TextError::Unreadable(error) => (None, error.to_string(), "make it a readable file"),
        };
        ConfigError { file: name.to_owned(), line, problem, remedy: remedy.to_owned() }
    })
}

impl<'a> File<'a> {
    pub(crate) fn new(name: &'a str, text: &'a str) -> Self {
        Self { name, text, user_home: None }
    }

    pub(crate) fn document(&self) -> Result<Document<&'a str>, ConfigError> {
        Document::parse(self.text).map_err(|error| {
            let remedy = "fix the TOML there; text goes in straight quotes";
            self.fault(error.span(), text::one_line(error.message()), remedy)
        })
    }

    pub(crate) fn parse<T>(
        &self,
        read: impl FnOnce(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let document = self.document()?;
        Table::new(self, document.as_table()).read_strictly(read)
    }

    fn fault(&self, span: Option<Range<usize>>, problem: String, remedy: &str) -> ConfigError {
        let before = span.and_then(|span| self.text.as_bytes().get(..span.start));
        let line = before.map(|before| before.iter().filter(|byte| **byte == b'\n').count() + 1);
        ConfigError { file: self.name.to_owned(), line, problem, remedy: remedy.to_owned() }
    }
}

impl<'a> Table<'a> {
    fn new(file: &'a File<'a>, entries: &'a dyn TableLike) -> Self {
        Self { file, entries, valid: Vec::new(), forbidden: Vec::new() }
    }

    pub(crate) fn get<T: FromTomlItem>(
        &mut self,
        key: &'static str,
    ) -> Result<Option<T>, ConfigError> {
        self.valid.push(key);
        self.entries.get(key).map(|item| T::from_item(item, key, self)).transpose()
    }

    pub(crate) fn require<T: SettingType>(&mut self, key: &'static str) -> Result<T, ConfigError> {
        if let Some(value) = self.get(key)? {
            return Ok(value);
        }
        // The key may only be mistyped.
        self.refuse_unknown()?;
        Err(self.fault("", format!("`{key}` is missing"), &format!("give {}", T::expected())))
    }

    /// Makes these keys valid before they are read.
    pub(crate) fn accept(&mut self, keys: impl IntoIterator<Item = &'static str>) {
        self.valid.extend(keys);
    }

    /// Fails if the table has `key`, and never suggests that key for a mistyped one.
    pub(crate) fn forbid(
        &mut self,
        key: &'static str,
        problem: &str,
        remedy: &str,
    ) -> Result<(), ConfigError> {
        if self.has(key) {
            return Err(self.fault(key, format!("{problem} `{key}`"), remedy));
        }
        self.forbidden.push(key);
        Ok(())
    }

    /// Reads each `[key.NAME]`.
    pub(crate) fn each<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&str, &mut Table) -> Result<T, ConfigError>,
    ) -> Result<Vec<T>, ConfigError> {
        self.valid.push(key);
        if !self.entries.contains_key(key) {
            return Ok(Vec::new());
        }
        let heading = &format!("{key}.\"NAME\"");
        let outer = self.inner(key, heading)?;
        let names = outer.entries.iter().map(|(name, _)| name);
        names
            .map(|name| outer.inner(name, heading)?.read_strictly(|table| read(name, table)))
            .collect()
    }

    /// Reads each `[[key]]`. A fault in one does not hide those in the others.
    pub(crate) fn list<T>(
        &self,
        key: &'static str,
        mut read: impl FnMut(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<Vec<Result<T, ConfigError>>, ConfigError> {
        let tables: Option<Vec<&dyn TableLike>> = match self.entries.get(key) {
            None => Some(Vec::new()),
            Some(Item::ArrayOfTables(tables)) => {
                Some(tables.iter().map(|table| table as _).collect())
            }
            Some(item) => item.as_array().and_then(|values| {
                values.iter().map(|value| Some(value.as_inline_table()? as _)).collect()
            }),
        };
        let tables = tables.ok_or_else(|| {
            let remedy = format!("put each under a heading [[{key}]]");
            self.fault(key, format!("`{key}` is not a list of tables"), &remedy)
        })?;
        let table = |entries| Table::new(self.file, entries);
        Ok(tables.into_iter().map(|entries| table(entries).read_strictly(&mut read)).collect())
    }

    /// Reads `[key]`. If the file has no such table, it reads an empty one.
    pub(crate) fn section<T>(
        &mut self,
        key: &'static str,
        read: fn(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        self.valid.push(key);
        if self.has(key) {
            self.inner(key, key)?.read_strictly(read)
        } else {
            read(&mut Table::new(self.file, &toml_edit::Table::new()))
        }
    }

    /// Like `section`, for one that has required keys and may be left out.
    pub(crate) fn optional_section<T>(
        &mut self,
        key: &'static str,
        read: fn(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.valid.push(key);
        self.has(key).then(|| self.inner(key, key)?.read_strictly(read)).transpose()
    }

    fn inner(&self, key: &str, heading: &str) -> Result<Table<'a>, ConfigError> {
        let entries = self.entries.get(key).and_then(|item| item.as_table_like());
        let entries = entries.ok_or_else(|| {
            let remedy = format!("put its settings under a heading [{heading}]");
            self.fault(key, format!("`{}` is not a table", text::subject(key)), &remedy)
        })?;
        Ok(Table::new(self.file, entries))
    }

    /// Reads the table, and refuses any key that `read` did not ask for.
    fn read_strictly<T>(
        mut self,
        read: impl FnOnce(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let value = read(&mut self)?;
        self.refuse_unknown()?;
        Ok(value)
    }

    pub(crate) fn refuse_unknown(&self) -> Result<(), ConfigError> {
        let mut keys = self.entries.iter().map(|(key, _)| key);
        let Some(key) = keys.find(|key| !self.valid.contains(key)) else { return Ok(()) };
        let remedy = match nearest(
            key,
            self.valid.iter().copied().filter(|valid| !self.forbidden.contains(valid)),
        ) {
            Some(valid) => {
                format!("remove it, or write the nearest key that is valid here: `{valid}`")
            }
            None => "remove it".to_owned(),
        };
        Err(self.fault(key, format!("unknown key `{}`", text::subject(key)), &remedy))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// A fault on the line of `key`, or else of the table's first key.
    pub(crate) fn fault(&self, key: &str, problem: String, remedy: &str) -> ConfigError {
        let first = || self.entries.key(self.entries.iter().next()?.0);
        let key = self.entries.key(key).or_else(first);
        self.file.fault(key.and_then(|key| key.span()), problem, remedy)
    }
}

/// A type that a key can be read as. Most are a [`SettingType`]; the others name what is wrong themselves.
pub(crate) trait FromTomlItem: Sized {
    #[cfg(test)]
    const TYPE_NAME: &str;
    fn from_item(item: &Item, key: &'static str, table: &Table) -> Result<Self, ConfigError>;
}

impl<T: SettingType> FromTomlItem for T {
    #[cfg(test)]
    const TYPE_NAME: &str = T::NAME;

    fn from_item(item: &Item, key: &'static str, table: &Table) -> Result<Self, ConfigError> {
        T::read(item).ok_or_else(|| {
            let problem = format!("`{key}` cannot have this value");
            table.fault(key, problem, &format!("give {}", T::expected()))
        })
    }
}

/// Reads a declared default, which is TOML.
pub(crate) fn parse_default<T: FromTomlItem>(toml: &str) -> T {
    let value = File::new("", &format!("key = {toml}")).parse(|table| table.get("key"));
    value.ok().flatten().expect("a declared default has its setting's type")
}

wrappers! {
    /// Absolute, once `~` is expanded.
    Paths(Vec<PathBuf>);
    AllowPatterns(Vec<String>);
    /// Globs that stay inside the repository.
    Globs(Vec<String>);
}

impl FromTomlItem for Paths {
    #[cfg(test)]
    const TYPE_NAME: &str = "list of paths";

    fn from_item(item: &Item, key: &'static str, table: &Table) -> Result<Self, ConfigError> {
        let paths = Vec::<String>::from_item(item, key, table)?;
        if paths.iter().any(|path| path.contains('*')) {
            let problem = format!("a path in `{key}` has a `*`");
            return Err(table.fault(key, problem, "name the directory, which covers all below it"));
        }
        let paths: Option<_> =
            paths.iter().map(|path| absolute(path, table.file.user_home)).collect();
        paths.map(Self).ok_or_else(|| {
            table.fault(key, format!("a path in `{key}` is relative"), "start it with / or ~/")
        })
    }
}

impl FromTomlItem for AllowPatterns {
    #[cfg(test)]
    const TYPE_NAME: &str = "list";

    fn from_item(item: &Item, key: &'static str, table: &Table) -> Result<Self, ConfigError> {
        let patterns = Vec::<String>::from_item(item, key, table)?;
        for pattern in &patterns {
            inspan_core::allow_rules::check_pattern(pattern)
                .map_err(|error| table.fault(key, error.message, &error.remedy))?;
        }
        Ok(Self(patterns))
    }
}

impl FromTomlItem for Globs {
    #[cfg(test)]
    const TYPE_NAME: &str = "list";

    fn from_item(item: &Item, key: &'static str, table: &Table) -> Result<Self, ConfigError> {
        let patterns = Vec::<String>::from_item(item, key, table)?;
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        for pattern in &patterns {
            if !Path::new(pattern).components().all(stays_inside) {
                let problem = format!("`{}` is outside the repository", text::subject(pattern));
                let remedy = format!("give `{key}` paths from the repository's root, without `..`");
                return Err(table.fault(key, problem, &remedy));
            }
        }
        Ok(Self(patterns))
    }
}
