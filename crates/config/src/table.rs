//! Reading a TOML table so that every fault has a line, and every unknown key a suggestion.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use inspan_core::{limits, text};
use inspan_sys::files::{self, TextError};
use toml_edit::{Document, Item, TableLike};

use crate::value::{Value, absolute};
use crate::{ConfigError, nearest};

/// A config file's name and text.
pub(crate) struct File<'a> {
    pub(crate) name: &'a str,
    pub(crate) text: &'a str,
}

pub(crate) struct Table<'a> {
    file: &'a File<'a>,
    entries: &'a dyn TableLike,
    /// The keys that have been asked for, which are thereby the valid ones.
    valid: Vec<&'static str>,
}

pub(crate) fn read(name: &str, source: impl Read) -> Result<String, ConfigError> {
    files::read_text(source, limits::CONFIG_BYTES).map_err(|error| {
        let (line, problem, remedy) = match error {
            TextError::TooLarge => (None, "it is over the limit of 1 MiB".to_owned(), "shorten it"),
            TextError::NotText { line } => (Some(line), error.to_string(), "save it as UTF-8"),
            TextError::Unreadable(error) => (None, error.to_string(), "make it a readable file"),
        };
        ConfigError { file: name.to_owned(), line, problem, remedy: remedy.to_owned() }
    })
}

impl File<'_> {
    pub(crate) fn document(&self) -> Result<Document<&str>, ConfigError> {
        Document::parse(self.text).map_err(|error| {
            let remedy = "mend the TOML there; text goes in straight quotes";
            self.fault(error.span(), text::one_line(error.message()), remedy)
        })
    }

    pub(crate) fn parse<T>(
        &self,
        read: impl FnOnce(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let document = self.document()?;
        Table { file: self, entries: document.as_table(), valid: Vec::new() }.whole(read)
    }

    fn fault(&self, span: Option<Range<usize>>, problem: String, remedy: &str) -> ConfigError {
        let before = span.and_then(|span| self.text.as_bytes().get(..span.start));
        let line = before.map(|before| before.iter().filter(|byte| **byte == b'\n').count() + 1);
        ConfigError { file: self.name.to_owned(), line, problem, remedy: remedy.to_owned() }
    }
}

impl<'a> Table<'a> {
    pub(crate) fn get<T: Value>(&mut self, key: &'static str) -> Result<Option<T>, ConfigError> {
        self.valid.push(key);
        let read = |item| {
            T::read(item).ok_or_else(|| {
                let problem = format!("`{key}` cannot have this value");
                self.fault(key, problem, &format!("give {}", T::expected()))
            })
        };
        self.entries.get(key).map(read).transpose()
    }

    /// A list of paths, in which `~` stands for `user_home`.
    pub(crate) fn paths(
        &mut self,
        key: &'static str,
        user_home: Option<&Path>,
    ) -> Result<Vec<PathBuf>, ConfigError> {
        let paths: Vec<String> = self.get(key)?.unwrap_or_default();
        if paths.iter().any(|path| path.contains('*')) {
            let problem = format!("a path in `{key}` has a `*`");
            return Err(self.fault(key, problem, "name the directory, which covers all below it"));
        }
        let paths = paths.iter().map(|path| absolute(path, user_home)).collect::<Option<_>>();
        paths.ok_or_else(|| {
            self.fault(key, format!("a path in `{key}` is relative"), "start it with / or ~/")
        })
    }

    pub(crate) fn allow_patterns(&mut self) -> Result<Vec<String>, ConfigError> {
        let patterns: Vec<String> = self.get("allow")?.unwrap_or_default();
        let checked = patterns.iter().try_for_each(|it| inspan_core::allow::check_pattern(it));
        checked.map_err(|refusal| self.fault("allow", refusal.message, &refusal.remedy))?;
        Ok(patterns)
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
        names.map(|name| outer.inner(name, heading)?.whole(|table| read(name, table))).collect()
    }

    /// Reads each `[[key]]`. A fault in one does not hide those in the others.
    pub(crate) fn list<T>(
        &mut self,
        key: &'static str,
        mut read: impl FnMut(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<Vec<Result<T, ConfigError>>, ConfigError> {
        self.valid.push(key);
        let tables: Option<Vec<&dyn TableLike>> = match self.entries.get(key) {
            None => Some(Vec::new()),
            Some(Item::ArrayOfTables(tables)) => Some(tables.iter().map(|it| it as _).collect()),
            Some(item) => item.as_array().and_then(|values| {
                values.iter().map(|value| Some(value.as_inline_table()? as _)).collect()
            }),
        };
        let tables = tables.ok_or_else(|| {
            let remedy = format!("put each under a heading [[{key}]]");
            self.fault(key, format!("`{key}` is not a list of tables"), &remedy)
        })?;
        let table = |entries| Table { file: self.file, entries, valid: Vec::new() };
        Ok(tables.into_iter().map(|entries| table(entries).whole(&mut read)).collect())
    }

    /// Reads `[key]`.
    pub(crate) fn section<T>(
        &mut self,
        key: &'static str,
        read: fn(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        self.valid.push(key);
        self.has(key).then(|| self.inner(key, key)?.whole(read)).transpose()
    }

    fn inner(&self, key: &str, heading: &str) -> Result<Table<'a>, ConfigError> {
        let entries = self.entries.get(key).and_then(|item| item.as_table_like());
        let entries = entries.ok_or_else(|| {
            let remedy = format!("put its settings under a heading [{heading}]");
            self.fault(key, format!("`{}` is not a table", text::subject(key)), &remedy)
        })?;
        Ok(Table { file: self.file, entries, valid: Vec::new() })
    }

    /// Reads the table, and refuses any key that `read` did not ask for.
    fn whole<T>(
        mut self,
        read: impl FnOnce(&mut Table) -> Result<T, ConfigError>,
    ) -> Result<T, ConfigError> {
        let value = read(&mut self)?;
        self.refuse_unknown().map(|()| value)
    }

    pub(crate) fn refuse_unknown(&self) -> Result<(), ConfigError> {
        let mut keys = self.entries.iter().map(|(key, _)| key);
        let Some(key) = keys.find(|key| !self.valid.contains(key)) else { return Ok(()) };
        let remedy = match nearest(key, self.valid.iter().copied()) {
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
