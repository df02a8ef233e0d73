//! What an adapter is, and the parts that adapters share.

pub(crate) mod acp_dialect;
pub(crate) mod command_rule_check;
pub(crate) mod host_effect;
pub(crate) mod json_rpc;
pub(crate) mod message_formatting;
pub(crate) mod permission_requests;
pub(crate) mod provider_error;
pub(crate) mod quota;
pub(crate) mod stream_decoding;

use std::path::{Path, PathBuf};

use inspan_core::run::RequestAnswer;
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::UserMessage;
use serde_json::Value;

pub use self::host_effect::HostEffect;

/// Resolves the symlinks in a path. The host supplies it, because it reads the disk.
pub type SymlinkResolver = fn(&Path) -> PathBuf;

/// A state machine that turns an agent's output into inspan's events, and inspan's messages into
/// the agent's input. The host calls it and carries out the [`HostEffect`]s that it adds to `out`.
pub trait Adapter {
    /// Offers a message. A `RunEvent::Message` follows when the agent accepts it. `Err` says why it
    /// cannot be delivered.
    fn deliver(
        &mut self,
        message: UserMessage,
        out: &mut Vec<HostEffect>,
    ) -> Result<(), &'static str>;

    /// The process has started, and its first messages have been offered.
    fn begin(&mut self, out: &mut Vec<HostEffect>);

    fn read(&mut self, bytes: &[u8], out: &mut Vec<HostEffect>);

    /// The terminal's screen has not changed for a moment.
    fn screen_idle(&mut self, _out: &mut Vec<HostEffect>) {}

    /// One of the agent's hooks has been called, and waits for its [`HostEffect::HookReply`].
    fn hook(&mut self, hook: u64, _payload: &Value, out: &mut Vec<HostEffect>) {
        out.push(host_effect::release_hook(hook));
    }

    /// Answers a permission request or a question. Does nothing if the request is not open.
    fn answer(&mut self, _request: &str, _verdict: RequestAnswer, _out: &mut Vec<HostEffect>) {}

    /// Asks the agent to end its turn. Returns false if it cannot be asked.
    fn interrupt(&mut self, _out: &mut Vec<HostEffect>) -> bool {
        false
    }

    /// Whether the agent is silent because it waits for commands in the background.
    fn is_waiting(&self) -> bool {
        false
    }

    /// The agent has waited for its background commands until the stall timeout.
    fn stop_waiting(&mut self, _out: &mut Vec<HostEffect>) {}

    fn exited(&mut self, _exit: &Exit, _out: &mut Vec<HostEffect>) {}
}
