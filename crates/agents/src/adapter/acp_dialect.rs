//! How one program's use of ACP differs from the usual.

use agent_client_protocol_schema::ToolKind;
use serde_json::Value;

#[derive(Clone, Copy)]
pub(crate) struct AcpDialect {
    /// Reads what a call would do from its raw input, where ACP's own fields do not say.
    pub(crate) read_input: fn(ToolKind, &Value) -> Option<ToolCallInput<'_>>,
    pub(crate) tokens: TokenReportingStyle,
    /// Set if a provider's error comes as the last piece of a reply, and starts with this.
    pub(crate) error_prefix: Option<&'static str>,
}

pub(crate) enum ToolCallInput<'a> {
    Command(String),
    Read(Vec<&'a str>),
    Edit(Vec<&'a str>),
    /// What it does can be neither checked nor confined.
    Opaque,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TokenReportingStyle {
    /// In the answer to each prompt, for that prompt.
    ForPrompt,
    /// In the answer to each prompt, for all since the process started.
    RunningTotal,
    /// In the `_meta` of an update, for each request.
    ForRequest,
    /// Only for the last request of each prompt, which is not counted as if it were all.
    Incomplete,
}

impl AcpDialect {
    pub(crate) const USUAL: Self = Self {
        read_input: |_, _| None,
        tokens: TokenReportingStyle::ForPrompt,
        error_prefix: None,
    };
}
