//! The kinds of value that a setting can have.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use inspan_core::agent::Mode;
use inspan_core::budget::to_micros;
use inspan_core::forge::MergeMethod;
use inspan_core::input_limits;
use inspan_core::landing::LandMethod;
use inspan_core::sandbox::NetworkHost;
use inspan_forge::{FORGES, ForgeProvider};
use inspan_sys::files;
use jiff::civil::Time;
use jiff::{Span, SpanRelativeTo};
use toml_edit::Item;

pub(crate) trait SettingType: Sized {
    /// For the config reference.
    #[cfg(test)]
    const NAME: &str;
    fn read(item: &Item) -> Option<Self>;
    /// Completes "give …".
    fn expected() -> String;
}

macro_rules! value {
    ($type:ty, $name:literal, $expected:expr, |$item:ident| $read:expr) => {
        impl SettingType for $type {
            #[cfg(test)]
            const NAME: &str = $name;

            fn read($item: &Item) -> Option<Self> {
                $read
            }

            fn expected() -> String {
                $expected.into()
            }
        }
    };
}

/// For the enums of `core` that are spelled as words.
macro_rules! word_values {
    ($($type:ty),+) => {$(
        value!($type, "word", one_of(<$type>::WORDS), |item| item.as_str()?.parse().ok());
    )+};
}

/// Defines types that read as their inner type, with a format or a check of their own.
macro_rules! wrappers {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)+) => {$(
        $(#[$doc])*
        pub(crate) struct $name(pub(crate) $inner);

        impl From<$name> for $inner {
            fn from(wrapper: $name) -> Self {
                wrapper.0
            }
        }
    )+};
}
pub(crate) use wrappers;

wrappers! {
    /// A number of bytes.
    Size(u64);
    /// A time limit, which cannot be zero.
    Limit(Duration);
    /// In millionths.
    Dollars(u64);
    /// A shell command, or empty for none.
    MaybeCommand(String);
    /// At least 1.
    Count(usize);
    Spares(u32);
    /// From 0 to 99.
    Percent(u8);
    AgentKindName(String);
    Url(String);
    BranchTemplate(String);
    Hosts(Vec<String>);
    VariableNames(Vec<String>);
    TopicUrl(String);
    BotToken(String);
    ChatId(i64);
}

/// A part of each day, which may cross midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuietHours {
    pub from: Time,
    pub until: Time,
}

impl QuietHours {
    pub fn contains(self, time: Time) -> bool {
        if self.from < self.until {
            self.from <= time && time < self.until
        } else {
            self.from <= time || time < self.until
        }
    }
}

fn time_of_day(text: &str) -> Option<Time> {
    Time::strptime("%H:%M", text.trim()).ok()
}

fn word(text: &str) -> Option<String> {
    input_limits::check_word("", text).ok().map(|()| text.to_owned())
}

fn one_of(words: &[&str]) -> String {
    format!("one of \"{}\"", words.join("\", \""))
}

word_values!(Mode, LandMethod, MergeMethod);

value!(AgentKindName, "word", one_of(&inspan_agents::kind_names()), |item| {
    String::read(item)
        .filter(|name| inspan_agents::kind_names().contains(&name.as_str()))
        .map(AgentKindName)
});

value!(
    ForgeProvider,
    "word",
    one_of(&Vec::from_iter(FORGES.iter().map(|kind| kind.name))),
    |item| FORGES.iter().copied().find(|kind| item.as_str() == Some(kind.name))
);
value!(bool, "boolean", "true or false", |item| item.as_bool());
value!(u32, "number", "a whole number, 0 or more", |item| item.as_integer()?.try_into().ok());
value!(usize, "number", u32::expected(), |item| u32::read(item)?.try_into().ok());
value!(Spares, "number", "a whole number from 0 to 64", |item| {
    u32::read(item).filter(|count| *count <= 64).map(Spares)
});
value!(Percent, "percent", "a whole percentage from 0 to 99, such as \"20%\"", |item| {
    let spelled = || item.as_str()?.strip_suffix('%')?.trim().parse().ok();
    let number = item.as_integer().or_else(spelled)?;
    u8::try_from(number).ok().filter(|percent| *percent < 100).map(Percent)
});
value!(NonZeroU16, "number", "a whole number from 1 to 65535", |item| {
    u16::try_from(item.as_integer()?).ok()?.try_into().ok()
});
value!(Count, "number", NonZeroU16::expected(), |item| {
    Some(Count(NonZeroU16::read(item)?.get().into()))
});
value!(NonZeroU64, "number", "a whole number, 1 or more", |item| {
    u64::try_from(item.as_integer()?).ok()?.try_into().ok()
});
value!(String, "text", "text in quotes, not empty and at most 32 KiB", |item| word(item.as_str()?));
value!(MaybeCommand, "text", "a command in quotes, of at most 32 KiB, or \"\" for none", |item| {
    let text = item.as_str()?;
    word(text).or(text.trim().is_empty().then(String::new)).map(MaybeCommand)
});
value!(Vec<String>, "list", "a list of texts, such as [\"a\", \"b\"]", |item| {
    item.as_array()?.iter().map(|value| word(value.as_str()?)).collect()
});
value!(
    Duration,
    "time",
    "a time in quotes, such as \"500ms\", \"5s\", \"30m\" or \"7d\"",
    |item| parse_duration(item.as_str()?).ok()
);
value!(Limit, "time", "a time over zero in quotes, such as \"90s\" or \"30m\"", |item| {
    Duration::read(item).filter(|limit| !limit.is_zero()).map(Limit)
});
value!(Size, "size", "a size in quotes, such as \"512KiB\" or \"16MiB\"", |item| {
    // A number without a unit is more likely a mistake than a count of bytes.
    let text = item.as_str().map(str::trim).filter(|text| text.ends_with(['b', 'B']))?;
    let ByteSize(bytes) = text.parse().ok()?;
    // The parser saturates where the size overflows.
    (bytes < u64::MAX).then_some(Size(bytes))
});
value!(Dollars, "dollars", "a number of dollars, such as 5 or 0.25", |item| {
    let text = match item.as_value()? {
        toml_edit::Value::Float(number) => number.value().to_string(),
        toml_edit::Value::Integer(number) => number.value().to_string(),
        other => other.as_str()?.to_owned(),
    };
    parse_dollars(&text).ok().map(Dollars)
});
value!(Url, "URL", "an address in quotes that starts with https:// or http://", |item| {
    String::read(item)
        .filter(|url| url.starts_with("https://") || url.starts_with("http://"))
        .map(Url)
});
value!(
    BranchTemplate,
    "text",
    "a branch's name with {id}, {slug} or {issue} in it, such as \"me/{id}-{slug}\"",
    |item| {
        let template = String::read(item)?;
        let filled = template.replace("{id}", "x").replace("{slug}", "x").replace("{issue}", "x");
        let is_plain = filled.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        (is_plain && filled != template).then_some(BranchTemplate(template))
    }
);
value!(BTreeMap<String, String>, "table", "a table of texts, such as { NAME = \"value\" }", |item| {
    let pair = |(name, value): (&str, &Item)| {
        let value = value.as_str().filter(|value| !value.contains('\0') && !name.contains('='))?;
        Some((word(name)?, value.to_owned()))
    };
    item.as_table_like()?.iter().map(pair).collect()
});
value!(
    Hosts,
    "list",
    "a list of host names without http://, such as [\"example.com\", \"*.example.com\", \"localhost:5432\"]; localhost needs a port",
    |item| {
        let is_host = |entry: &String| {
            NetworkHost::parse(entry).is_some_and(|host| !host.is_local() || host.port.is_some())
        };
        Vec::read(item).filter(|entries| entries.iter().all(is_host)).map(Hosts)
    }
);
value!(
    VariableNames,
    "list",
    "a list of names without values, such as [\"NPM_TOKEN\", \"AWS_*\"]",
    |item| {
        let is_name = |name: &String| !name.contains(['=', '$', ' ']);
        Vec::read(item).filter(|names| names.iter().all(is_name)).map(VariableNames)
    }
);

value!(
    TopicUrl,
    "URL",
    "a server and a topic of up to 64 letters, digits, - and _, such as \"https://ntfy.sh/a-long-random-name\"",
    |item| {
        let Url(url) = Url::read(item)?;
        let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let address = address.trim_end_matches('/');
        let (_, topic) = address.split_once("://")?.1.rsplit_once('/')?;
        let is_plain = topic.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        (is_plain && topic.len() <= 64).then(|| TopicUrl(format!("{address}{query}")))
    }
);
value!(BotToken, "text", "the token from @BotFather, such as \"123456:ABC-DEF\"", |item| {
    let token = item.as_str()?.trim();
    let (bot, secret) = token.split_once(':')?;
    let is_plain = secret.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    (bot.parse::<u64>().is_ok() && is_plain && !secret.is_empty()).then(|| BotToken(token.into()))
});
value!(
    ChatId,
    "number",
    "the id of a private chat, which is a number over 0; or remove it, and run `inspan notify pair`",
    |item| {
        let id = item.as_integer().or_else(|| item.as_str()?.trim().parse().ok());
        id.filter(|id| *id > 0).map(ChatId)
    }
);
value!(
    QuietHours,
    "text",
    "two different times on the 24-hour clock, such as \"22:00-07:30\"",
    |item| {
        let (from, until) = item.as_str()?.split_once(['-', '–'])?;
        let hours = QuietHours { from: time_of_day(from)?, until: time_of_day(until)? };
        (hours.from != hours.until).then_some(hours)
    }
);
value!(
    Vec<Time>,
    "list",
    "a list of times on the 24-hour clock, such as [\"08:30\", \"15:30\"]",
    |item| item.as_array()?.iter().map(|value| time_of_day(value.as_str()?)).collect()
);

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
        .filter(|dollars| (0.0..1e12).contains(dollars));
    dollars.map(to_micros).ok_or("expected dollars, such as 5 or 0.25")
}

/// `None` for a path that starts with neither `/` nor `~`.
pub(crate) fn absolute(path: &str, user_home: Option<&Path>) -> Option<PathBuf> {
    Some(files::under_home(Path::new(path), user_home)).filter(|path| path.is_absolute())
}
