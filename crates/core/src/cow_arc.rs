//! A value that is shared until it is changed.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Is used like a `T`. Clones share one value, and writing to one gives it a copy of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CowArc<T>(Arc<T>);

impl<T: Eq> CowArc<T> {
    /// Frees this value if `other` has an equal one.
    pub(crate) fn share_with(&mut self, other: &Self) {
        if self == other {
            self.0 = Arc::clone(&other.0);
        }
    }
}

impl<T> From<T> for CowArc<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for CowArc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for CowArc<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_does_not_reach_the_value_that_it_was_shared_with() {
        let first = CowArc::from(vec![1]);
        let mut second = CowArc::from(vec![1]);
        second.share_with(&first);
        assert!(std::ptr::eq(&*first, &*second));
        second.push(2);
        assert_eq!((&first[..], &second[..]), (&[1][..], &[1, 2][..]));
    }
}
