//! Reading a trace as a tree of spans.

use std::collections::{BTreeMap, BTreeSet};

use inspan_core::budget::Usage;
use inspan_core::trace::{Span, SpanId, SpanKind, TraceId};
use inspan_core::{TaskId, UserError, UserErrorKind, World, text};
use inspan_protocol::trace::{Liveness, SpanView, TraceView};
use inspan_sys::process;

use super::Queries;

/// A shorter name is taken for a task's id.
const SHORTEST_PREFIX: usize = 8;

impl Queries {
    /// The root span of each of the newest traces.
    pub(crate) fn newest_traces(&self) -> Result<Vec<Span>, UserError> {
        self.state.read(|store| store.newest_roots())
    }

    /// `name` is a task's id, or the start of a trace's.
    pub(crate) fn trace(&self, name: &str) -> Result<TraceView, UserError> {
        let trace = self.find_trace(name)?;
        let world = self.world();
        let mut spans = self.state.read(|store| store.spans(&trace))?;
        spans.sort_by_key(|span| span.started_at);
        let views = spans.into_iter().map(|span| view(&world, span)).collect();
        Ok(TraceView { trace, spans: as_tree(views), export_error: self.export.error() })
    }

    fn find_trace(&self, name: &str) -> Result<TraceId, UserError> {
        if name.len() < SHORTEST_PREFIX
            && let Ok(id) = name.parse::<TaskId>()
        {
            return Ok(self.task(id)?.trace());
        }
        let remedy =
            "give a task's id, or at least 8 digits of a trace's; `inspan trace` lists the newest";
        let prefix = name.to_ascii_lowercase();
        let found = self.state.read(|store| store.traces_from(&prefix))?;
        match &found[..] {
            [only] if name.len() >= SHORTEST_PREFIX => Ok(only.clone()),
            _ => {
                let message = format!("`{}` names no single trace", text::subject(name));
                Err(UserError::new(UserErrorKind::NotFound, message, remedy))
            }
        }
    }
}

fn view(world: &World, mut span: Span) -> SpanView {
    let task = span
        .task
        .and_then(|id| world.tasks.if_loaded(id))
        .filter(|task| task.trace() == span.trace);
    let run = task.and_then(|task| task.run()).filter(|run| Some(run.id) == span.run);
    if run.is_some()
        && let Some(record) = task.and_then(|task| task.runs.last())
    {
        span.usage = record.usage;
    }
    let liveness = match run {
        Some(run) => match run.host.as_ref().map(process::liveness) {
            Some(process::Liveness::Dead) => Liveness::Dead,
            Some(process::Liveness::Live) if run.unknown_since.is_none() => Liveness::Live,
            _ => Liveness::Unknown,
        },
        None if span.kind != SpanKind::Run && task.is_some_and(|task| !task.is_final()) => {
            Liveness::Live
        }
        None => Liveness::Dead,
    };
    SpanView {
        liveness: span.ended_at.is_none().then_some(liveness),
        depth: 0,
        cost_usd: None,
        span,
    }
}

/// Puts each span after its parent, and gives it its depth and its cost with that of its descendants.
fn as_tree(spans: Vec<SpanView>) -> Vec<SpanView> {
    let known: BTreeSet<SpanId> = spans.iter().map(|view| view.span.id.clone()).collect();
    let mut children: BTreeMap<Option<SpanId>, Vec<SpanView>> = BTreeMap::new();
    for mut view in spans {
        view.span.parent.take_if(|parent| !known.contains(parent));
        children.entry(view.span.parent.clone()).or_default().push(view);
    }
    let mut stack: Vec<SpanView> = children.remove(&None).into_iter().flatten().rev().collect();
    let mut tree = Vec::new();
    while let Some(view) = stack.pop() {
        let below = children.remove(&Some(view.span.id.clone())).into_iter().flatten().rev();
        stack.extend(below.map(|child| SpanView { depth: view.depth + 1, ..child }));
        tree.push(view);
    }
    let mut below: BTreeMap<Option<SpanId>, Usage> = BTreeMap::new();
    for view in tree.iter_mut().rev() {
        let mut usage = below.remove(&Some(view.span.id.clone())).unwrap_or_default();
        usage += view.span.usage;
        view.cost_usd = usage.cost_usd();
        *below.entry(view.span.parent.clone()).or_default() += usage;
    }
    tree
}
