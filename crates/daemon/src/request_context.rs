//! A request in progress: who made it, and the span that records it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use inspan_core::UserError;
use inspan_core::planner_input::{Command, CommandReply};
use inspan_core::trace::{Actor, Span, SpanKind};
use inspan_sys::random_token;
use jiff::Timestamp;

use crate::engine::EngineHandle;
use crate::state_reader::StateReader;

#[derive(Clone)]
pub(crate) struct RequestContext {
    /// The client's request id, by which a retry is recognised.
    id: Option<String>,
    span: Span,
    /// Whether the span may join the trace of the task that the request acts on.
    may_join: bool,
    is_recorded: Arc<AtomicBool>,
}

impl RequestContext {
    pub(crate) fn new(id: Option<String>, span: Span, may_join: bool) -> Self {
        Self { id, span, may_join, is_recorded: Arc::default() }
    }

    /// For a command that the daemon issues by itself.
    pub(crate) fn internal(name: &str, who: Actor) -> Self {
        let span = Span::new(&random_token().0, SpanKind::Command, name, who, Timestamp::now());
        Self::new(None, span, true)
    }

    /// Makes it act only once for this id.
    pub(crate) fn once(self, id: String) -> Self {
        Self { id: Some(id), ..self }
    }

    pub(crate) fn who(&self) -> Actor {
        self.span.who
    }

    /// Sends the command to the engine, which stores the span in the same transaction.
    pub(crate) async fn submit(
        &self,
        engine: &EngineHandle,
        command: Command,
    ) -> Result<CommandReply, UserError> {
        let traced = Command::Traced {
            span: Box::new(self.span.clone()),
            may_join: self.may_join,
            command: Box::new(command),
        };
        let reply = engine.command(traced, self.id.clone()).await?;
        self.is_recorded.store(true, Ordering::Relaxed);
        Ok(reply)
    }

    /// The stored reply, if this request is a retry of one that succeeded.
    pub(crate) async fn earlier_reply(
        &self,
        state: &StateReader,
    ) -> Result<Option<CommandReply>, UserError> {
        let Some(id) = self.id.clone() else { return Ok(None) };
        let reply = state.read_async(move |store| store.reply(&id)).await?;
        self.is_recorded.fetch_or(reply.is_some(), Ordering::Relaxed);
        Ok(reply)
    }

    /// The span, unless it was stored with a command.
    pub(crate) fn into_unrecorded_span(self) -> Option<Span> {
        (!self.is_recorded.load(Ordering::Relaxed)).then_some(self.span)
    }
}

/// The error for a request that only a person may make.
pub(crate) fn not_permitted(who: Actor) -> UserError {
    let why = match who {
        Actor::Unknown => "the caller cannot be identified, so it may only read",
        Actor::Assistant => "an assistant may only read, add tasks and send them messages",
        _ => "a caller inside a task's run may only read, and delegate",
    };
    UserError::forbidden(why, "a person can do it, from a shell of their own")
}
