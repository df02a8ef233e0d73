//! The pools of workers that the user has named.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU64};

use inspan_core::{LOCAL, Refusal, text};

use crate::table::Table;
use crate::value::{Size, Url};
use crate::{Config, ConfigError, nearest};

const USUAL_SLOTS: usize = 16;
const USUAL_MHZ: u64 = 1_000;
const USUAL_MEMORY: u64 = 2 << 30;
/// Nomad refuses less.
const LEAST_MEMORY: u64 = 10 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    /// Without these, Nomad's usual variables say.
    pub address: Option<String>,
    pub namespace: Option<String>,
    pub node_pool: Option<String>,
    pub constraints: Vec<Constraint>,
    /// For each run.
    pub cpu_mhz: u64,
    pub memory_bytes: u64,
    pub slots: usize,
    /// inspan, on the workers.
    pub command: String,
    /// Whom runs belong to, in place of the user that Nomad runs as.
    pub user: Option<String>,
    pub env: BTreeMap<String, String>,
}

/// As in a Nomad job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraint {
    pub attribute: String,
    pub operator: String,
    pub value: String,
}

impl Pool {
    pub(crate) fn read(name: &str, table: &mut Table) -> Result<(String, Self), ConfigError> {
        let slots: Option<NonZeroU16> = table.get("slots")?;
        let cpu: Option<NonZeroU64> = table.get("cpu")?;
        let pool = Self {
            address: table.get("address")?.map(|Url(url)| url),
            namespace: table.get("namespace")?,
            node_pool: table.get("node_pool")?,
            constraints: table
                .list("constraints", Constraint::read)?
                .into_iter()
                .collect::<Result<_, _>>()?,
            cpu_mhz: cpu.map_or(USUAL_MHZ, Into::into),
            memory_bytes: table.get("memory")?.map_or(USUAL_MEMORY, |Size(bytes)| bytes),
            slots: slots.map_or(USUAL_SLOTS, |slots| slots.get().into()),
            command: table.get("command")?.unwrap_or_else(|| "inspan".to_owned()),
            user: table.get("user")?,
            env: table.get("env")?.unwrap_or_default(),
        };
        if pool.memory_bytes < LEAST_MEMORY {
            return Err(table.fault(
                "memory",
                "`memory` is too little".into(),
                "give \"10MiB\" or more",
            ));
        }
        if name == LOCAL {
            let problem = format!("`{LOCAL}` stands for this machine, and cannot name a pool");
            return Err(table.fault("", problem, "choose another name"));
        }
        Ok((name.to_owned(), pool))
    }
}

impl Constraint {
    fn read(table: &mut Table) -> Result<Self, ConfigError> {
        let (attribute, operator, value) =
            (table.get("attribute")?, table.get("operator")?, table.get("value")?);
        table.refuse_unknown()?;
        let lacking = || {
            let remedy = "write it as { attribute = \"${meta.role}\", value = \"agents\" }";
            table.fault("", "a constraint has no `attribute`".into(), remedy)
        };
        Ok(Self {
            attribute: attribute.ok_or_else(lacking)?,
            operator: operator.unwrap_or_else(|| "=".to_owned()),
            value: value.unwrap_or_default(),
        })
    }
}

impl Config {
    pub fn pool(&self, name: &str) -> Result<&Pool, Refusal> {
        self.pools.get(name).ok_or_else(|| {
            let names = self.pools.keys().map(String::as_str);
            let remedy = match nearest(name, names) {
                Some(likely) => format!(
                    "choose another, such as {likely} or {LOCAL}; or define it under [pools.NAME]"
                ),
                None => {
                    "define it in your config, as [pools.NAME] with Nomad's `address`".to_owned()
                }
            };
            Refusal::bad_input(format!("there is no pool `{}`", text::subject(name)), remedy)
        })
    }

    /// The pool that `on` names; `None` for this machine.
    pub(crate) fn pool_named(&self, on: Option<String>) -> Result<Option<String>, Refusal> {
        on.filter(|name| name != LOCAL).map(|name| self.pool(&name).map(|_| name)).transpose()
    }
}
