//! JSON-RPC over lines, as Codex and ACP agents speak it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::host_effect::{HostEffect, write};

/// Tracks outgoing requests. `P` says what a request was for, and is returned with its response.
pub(crate) struct RpcRequestTracker<P> {
    last_id: u64,
    pending: BTreeMap<u64, P>,
}

/// Each side numbers its own requests, so frames are told apart by their fields.
pub(crate) enum IncomingFrame<'a, P> {
    Response(P, Result<&'a Value, &'a Value>),
    Request { id: &'a Value, method: &'a str, params: &'a Value },
    Notification { method: &'a str, params: &'a Value },
}

impl<P> RpcRequestTracker<P> {
    pub(crate) fn new() -> Self {
        Self { last_id: 0, pending: BTreeMap::new() }
    }

    pub(crate) fn request(
        &mut self,
        purpose: P,
        method: &str,
        params: impl Serialize,
    ) -> HostEffect {
        self.last_id += 1;
        self.pending.insert(self.last_id, purpose);
        write(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))
    }

    pub(crate) fn classify<'a>(&mut self, frame: &'a Value) -> Option<IncomingFrame<'a, P>> {
        let params = &frame["params"];
        Some(match (frame["method"].as_str(), frame.get("id")) {
            (Some(method), Some(id)) => IncomingFrame::Request { id, method, params },
            (Some(method), None) => IncomingFrame::Notification { method, params },
            (None, id) => {
                let error = frame.get("error").filter(|error| !error.is_null());
                IncomingFrame::Response(
                    self.pending.remove(&id?.as_u64()?)?,
                    error.map_or(Ok(&frame["result"]), Err),
                )
            }
        })
    }
}

pub(crate) fn notify(method: &str, params: impl Serialize) -> HostEffect {
    write(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
}

pub(crate) fn respond(id: &Value, result: impl Serialize) -> HostEffect {
    write(&json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

/// A request that is left unanswered would hang the turn.
pub(crate) fn unsupported(id: &Value) -> HostEffect {
    write(
        &json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "not supported"}}),
    )
}
