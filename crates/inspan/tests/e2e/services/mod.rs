//! Forges and trackers: what all must do, and what is special to those that have only a double.

mod doubles;
mod forges;
mod github;
mod gitlab;
mod linear_and_jira;
mod trackers;

pub(crate) use self::forges::next_push;

/// Makes a test of a function for each service. `cargo xtask e2e` skips Gitea's by their module's name.
macro_rules! on_each {
    ($test:ident: $($name:ident => $service:expr),+ $(,)?) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "run by `cargo xtask e2e`"]
            fn $test() {
                super::$test($service);
            }
        }
    )+};
}
use on_each;
