//! The pools of workers that the user has named.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use inspan_core::run::LOCAL;
use toml_edit::Item;

use crate::ConfigError;
use crate::setting_macros::settings;
use crate::toml_reader::{FromTomlItem, Table};
use crate::value_types::{Count, Size, Url};

/// Nomad refuses less.
const MIN_MEMORY: u64 = 10 << 20;

settings! {
    pub struct Pool {
        /// Nomad's address. If unset, `$NOMAD_ADDR` or Nomad's default.
        pub address: String as Url;
        /// If unset, `$NOMAD_NAMESPACE` or Nomad's default.
        pub namespace: String;
        /// If unset, the namespace's.
        pub node_pool: String;
        /// Which workers may be used, such as
        /// `[{ attribute = "${meta.role}", operator = "=", value = "agents" }]`.
        pub constraints: Vec<NomadConstraint> = [];
        /// MHz for each run.
        pub cpu: u64 as NonZeroU64 = 1000;
        /// Memory for each run. A Nomad that runs as root kills a run that uses more.
        pub memory: u64 as Size = "2GiB";
        /// The pool's agents at work. This machine's `slots` and `check_slots` do not count them.
        pub slots: usize as Count = 16;
        /// The inspan program on the workers.
        pub command: String = "inspan";
        /// The user that runs belong to, if Nomad runs as root. If unset, Nomad's own.
        pub user: String;
        /// Variables for every run, such as `PATH`. Whoever can read the job can read them.
        pub env: BTreeMap<String, String> = {};
    }
}

/// As in a Nomad job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NomadConstraint {
    pub attribute: String,
    pub operator: String,
    pub value: String,
}

impl Pool {
    pub(crate) fn read_named(name: &str, table: &mut Table) -> Result<(String, Self), ConfigError> {
        let pool = Self::read(table)?;
        if pool.memory < MIN_MEMORY {
            let problem = "`memory` is too little".to_owned();
            return Err(table.fault("memory", problem, "give \"10MiB\" or more"));
        }
        if name == LOCAL {
            let problem = format!("`{LOCAL}` stands for this machine, and cannot name a pool");
            return Err(table.fault("", problem, "choose another name"));
        }
        Ok((name.to_owned(), pool))
    }
}

impl FromTomlItem for Vec<NomadConstraint> {
    #[cfg(test)]
    const TYPE_NAME: &str = "list of tables";

    fn from_item(_: &Item, key: &'static str, table: &Table) -> Result<Self, ConfigError> {
        let read = |table: &mut Table| {
            Ok(NomadConstraint {
                operator: table.get("operator")?.unwrap_or_else(|| "=".to_owned()),
                value: table.get("value")?.unwrap_or_default(),
                attribute: table.require("attribute")?,
            })
        };
        table.list(key, read)?.into_iter().collect()
    }
}
