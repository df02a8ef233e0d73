//! What a person has allowed in a repository.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::allow_rules::host_of;
use crate::string_enum::word_enum;

/// Something that a person has allowed in one repository, until they revoke it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    #[schema(value_type = String)]
    pub repo: PathBuf,
    pub kind: GrantKind,
    /// The exact command or tool use. A changed one needs a new grant.
    pub text: String,
}

impl Grant {
    /// The entry of `sandbox_hosts` that the grant stands for, if it allows a host.
    pub fn host(&self) -> Option<String> {
        let host = host_of(&self.text)?;
        (self.kind == GrantKind::Always).then(|| host.to_owned())
    }
}

word_enum! {
    GrantKind {
        Check = "check",
        Setup = "setup",
        Teardown = "teardown",
        Flow = "flow",
        Agent = "agent",
        /// One exact tool use.
        Always = "always",
        /// A pattern.
        Allow = "allow",
        Unconfined = "unconfined",
        /// One version of a workflow that a merge starts, and that may deploy.
        Deploy = "deploy",
    }
}
