//! The kinds of value that a setting can have.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use inspan_core::sandbox::Host;
use inspan_core::{AgentKind, Landing, MergeMethod, Mode, limits, to_micros};
use inspan_sys::files;
use jiff::{Span, SpanRelativeTo};
use toml_edit::Item;

pub(crate) trait Value: Sized {
    fn read(item: &Item) -> Option<Self>;
    /// Completes "give …".
    fn expected() -> String;
}

macro_rules! value {
    ($type:ty, $expected:expr, |$item:ident| $read:expr) => {
        impl Value for $type {
            fn read($item: &Item) -> Option<Self> {
                $read
            }

            fn expected() -> String {
                $expected.into()
            }
        }
    };
}

/// A number of bytes.
pub(crate) struct Size(pub(crate) u64);

/// A time limit, which zero cannot be.
pub(crate) struct Limit(pub(crate) Duration);

/// In millionths.
pub(crate) struct Dollars(pub(crate) u64);

/// A shell command, or none if it is empty.
pub(crate) struct MaybeCommand(pub(crate) String);

pub(crate) struct Spares(pub(crate) u32);

pub(crate) struct Url(pub(crate) String);

pub(crate) struct BranchTemplate(pub(crate) String);

pub(crate) struct Hosts(pub(crate) Vec<String>);

pub(crate) struct VariableNames(pub(crate) Vec<String>);

fn word(text: &str) -> Option<String> {
    limits::check_word("", text).ok().map(|()| text.to_owned())
}

fn one_of(words: &[&str]) -> String {
    format!("one of \"{}\"", words.join("\", \""))
}

value!(bool, "true or false", |item| item.as_bool());
value!(u32, "a whole number, 0 or more", |item| item.as_integer()?.try_into().ok());
value!(Spares, "a whole number from 0 to 64", |item| u32::read(item)
    .filter(|it| *it <= 64)
    .map(Spares));
value!(NonZeroU16, "a whole number from 1 to 65535", |item| {
    u16::try_from(item.as_integer()?).ok()?.try_into().ok()
});
value!(String, "text in quotes, not empty and at most 32 KiB", |item| word(item.as_str()?));
value!(MaybeCommand, "a command in quotes, of at most 32 KiB, or \"\" for none", |item| {
    let text = item.as_str()?;
    word(text).or(text.trim().is_empty().then(String::new)).map(MaybeCommand)
});
value!(Vec<String>, "a list of texts, such as [\"a\", \"b\"]", |item| {
    item.as_array()?.iter().map(|value| word(value.as_str()?)).collect()
});
value!(Duration, "a time in quotes, such as \"500ms\", \"5s\", \"30m\" or \"7d\"", |item| {
    parse_duration(item.as_str()?).ok()
});
value!(Limit, "a time over zero in quotes, such as \"90s\" or \"30m\"", |item| {
    Duration::read(item).filter(|limit| !limit.is_zero()).map(Limit)
});
value!(Size, "a size in quotes, such as \"512KiB\" or \"16MiB\"", |item| {
    let text = item.as_str()?.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?).map(Size)
});
value!(NonZeroU64, "a whole number, 1 or more", |item| u64::try_from(item.as_integer()?)
    .ok()?
    .try_into()
    .ok());
value!(Dollars, "a number of dollars, such as 5 or 0.25", |item| {
    let number = item.as_float().or(item.as_integer().map(|whole| whole as f64));
    parse_dollars(&number.map(|it| it.to_string()).or(item.as_str().map(str::to_owned))?)
        .ok()
        .map(Dollars)
});
value!(Url, "an address in quotes that starts with https:// or http://", |item| {
    String::read(item)
        .filter(|url| url.starts_with("https://") || url.starts_with("http://"))
        .map(Url)
});
value!(
    BranchTemplate,
    "a branch's name with {id}, {slug} or {issue} in it, such as \"me/{id}-{slug}\"",
    |item| {
        let template = String::read(item)?;
        let filled = ["{id}", "{slug}", "{issue}"]
            .iter()
            .fold(template.clone(), |it, name| it.replace(name, "x"));
        let is_plain = filled.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        (is_plain && filled != template).then_some(BranchTemplate(template))
    }
);
value!(BTreeMap<String, String>, "a table of texts, such as { NAME = \"value\" }", |item| {
    let pair = |(name, value): (&str, &Item)| {
        let value = value.as_str().filter(|value| !value.contains('\0') && !name.contains('='))?;
        Some((word(name)?, value.to_owned()))
    };
    item.as_table_like()?.iter().map(pair).collect()
});
value!(
    Hosts,
    "a list of host names without http://, such as [\"example.com\", \"*.example.com\", \"localhost:5432\"]; localhost needs a port",
    |item| {
        let is_host = |entry: &String| {
            Host::parse(entry).is_some_and(|host| !host.is_local() || host.port.is_some())
        };
        Vec::read(item).filter(|entries| entries.iter().all(is_host)).map(Hosts)
    }
);
value!(
    VariableNames,
    "a list of names without values, such as [\"NPM_TOKEN\", \"AWS_*\"]",
    |item| {
        let is_name = |name: &String| !name.contains(['=', '$', ' ']);
        Vec::read(item).filter(|names| names.iter().all(is_name)).map(VariableNames)
    }
);
value!(Mode, one_of(Mode::WORDS), |item| item.as_str()?.parse().ok());
value!(Landing, one_of(Landing::WORDS), |item| item.as_str()?.parse().ok());
value!(inspan_forge::ForgeKind, one_of(&crate::forge::kind_names()), |item| {
    crate::forge::kind_named(item.as_str()?)
});
value!(MergeMethod, one_of(MergeMethod::WORDS), |item| item.as_str()?.parse().ok());
value!(AgentKind, one_of(AgentKind::WORDS), |item| item.as_str()?.parse().ok());

/// Reads `500ms`, `1h30m`, `7 days`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
    let spelled = || {
        let span: Span = text.trim().parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = bare.or_else(spelled).ok_or("expected a time such as 500ms, 30s, 5m or 2h")?;
    Ok(duration.min(LONGEST))
}

/// Reads `5`, `0.25` or `$5`, in millionths.
pub fn parse_dollars(text: &str) -> Result<u64, &'static str> {
    let dollars = text
        .trim()
        .trim_start_matches('$')
        .parse::<f64>()
        .ok()
        .filter(|it| (0.0..1e12).contains(it));
    dollars.map(to_micros).ok_or("expected dollars, such as 5 or 0.25")
}

/// `None` for a path that starts with neither `/` nor `~`.
pub(crate) fn absolute(path: &str, user_home: Option<&Path>) -> Option<PathBuf> {
    Some(files::under_home(Path::new(path), user_home)).filter(|path| path.is_absolute())
}
