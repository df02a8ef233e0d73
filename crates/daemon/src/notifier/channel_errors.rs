//! What is wrong with each channel just now.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use inspan_core::UserError;

use super::channels::Channel;
use crate::blocking_calls::lock;

#[derive(Clone, Default)]
pub(crate) struct ChannelErrors(Arc<Mutex<BTreeMap<(Channel, ChannelDirection), UserError>>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChannelDirection {
    Sending,
    Listening,
}

impl ChannelErrors {
    /// A problem is logged once, however often it recurs.
    pub(super) fn set(&self, channel: Channel, direction: ChannelDirection, error: &UserError) {
        if lock(&self.0).insert((channel, direction), error.clone()).as_ref() != Some(error) {
            tracing::warn!("the {} notifier failed: {error}", channel.name());
        }
    }

    pub(super) fn clear(&self, channel: Channel, direction: ChannelDirection) {
        lock(&self.0).remove(&(channel, direction));
    }

    /// One for each channel. The desktop is on unless it is turned off, and a machine may have none.
    pub(crate) fn all(&self) -> Vec<UserError> {
        let problems = lock(&self.0);
        let of_channel = |channel: Channel| {
            let error = [ChannelDirection::Sending, ChannelDirection::Listening]
                .into_iter()
                .find_map(|direction| problems.get(&(channel, direction)))?;
            let message = format!("notifications fail, because {}", error.message);
            Some(UserError { message, ..error.clone() })
        };
        let configured = Channel::ALL.into_iter().filter(|channel| *channel != Channel::Desktop);
        configured.filter_map(of_channel).collect()
    }
}
