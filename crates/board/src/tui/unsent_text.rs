//! Text that has been typed and not sent. It outlives its screen, and the board itself.

use std::collections::BTreeMap;

use crate::tui::screen::Screen;

/// Each screen's unsent text, by a key that names what it is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct UnsentText(BTreeMap<String, String>);

impl UnsentText {
    pub(crate) fn save(&mut self, screen: &dyn Screen) {
        match screen.draft() {
            Some((key, Some(text))) => drop(self.0.insert(key, text)),
            _ => self.forget(screen),
        }
    }

    pub(crate) fn restore(&self, screen: &mut dyn Screen) {
        if let Some(text) = screen.draft().and_then(|(key, _)| self.0.get(&key)) {
            screen.restore(text);
        }
    }

    pub(crate) fn forget(&mut self, screen: &dyn Screen) {
        if let Some((key, _)) = screen.draft() {
            self.0.remove(&key);
        }
    }

    /// Applies what has changed from `old` to `new`, so that two open boards keep each other's drafts.
    pub fn merge(&mut self, old: &Self, new: &Self) {
        self.0.retain(|key, _| new.0.contains_key(key) || !old.0.contains_key(key));
        let changed = new.0.iter().filter(|(key, text)| old.0.get(*key) != Some(text));
        self.0.extend(changed.map(|(key, text)| (key.clone(), text.clone())));
    }
}
