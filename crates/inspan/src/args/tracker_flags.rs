//! The flags with which `watch` chooses a tracker. There is one for each in `TRACKERS`.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches, Command};
use inspan_core::forge::TrackerFlag;
use inspan_forge::{TRACKERS, TrackerProvider};

#[derive(Debug)]
pub(crate) struct TrackerFlags(pub(crate) BTreeMap<String, TrackerFlag>);

impl TrackerFlags {
    /// The flags that take the place of a filter's terms.
    pub(super) fn with_a_query() -> impl Iterator<Item = &'static str> {
        let trackers = TRACKERS.iter().filter(|tracker| tracker.query_language.is_some());
        trackers.map(|tracker| tracker.name)
    }
}

fn flag(tracker: &TrackerProvider) -> Arg {
    let others = TRACKERS.iter().map(|other| other.name).filter(|name| *name != tracker.name);
    let flag = Arg::new(tracker.name)
        .long(tracker.name)
        .help(tracker.watch_help)
        .conflicts_with_all(others);
    match tracker.query_language {
        Some(language) => flag.value_name(language).conflicts_with("terms"),
        None => flag.action(ArgAction::SetTrue),
    }
}

impl clap::Args for TrackerFlags {
    fn augment_args(command: Command) -> Command {
        command.args(TRACKERS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for TrackerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |tracker: &TrackerProvider| {
            let flag = match tracker.query_language {
                Some(_) => TrackerFlag::Query(matches.get_one(tracker.name).cloned()?),
                None => TrackerFlag::Switch(matches.get_flag(tracker.name)),
            };
            Some((tracker.name.to_owned(), flag))
        };
        Ok(Self(TRACKERS.iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
