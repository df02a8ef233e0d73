//! Reading traces, and taking in the spans that were made with no daemon to hand.

pub(crate) mod otlp;
pub(crate) mod otlp_client;

use std::collections::{BTreeMap, BTreeSet};

use inspan_core::{
    Command, Refusal, RefusalKind, Span, SpanId, SpanKind, TaskId, TraceId, Usage, World, text,
};
use inspan_protocol::trace::{Liveness, SpanView, TraceView};
use inspan_sys::{files, process};

use crate::state::Daemon;

/// Fewer digits than this are a task's id.
const SHORTEST_PREFIX: usize = 8;

impl Daemon {
    /// Also waits for every span that is on its way to the store.
    pub(crate) async fn collect_spans(&self) {
        let paths: Vec<_> = files::children(&self.home.loose_spans()).collect();
        let read = |path| Some((path, serde_json::from_slice(&std::fs::read(path).ok()?).ok()?));
        let (paths, mut spans): (Vec<_>, Vec<Span>) = paths.iter().filter_map(read).unzip();
        for Span { trace, parent, .. } in &mut spans {
            parent.take_if(|id| !self.read(|store| store.has_span(trace, id)).unwrap_or(false));
        }
        if self.engine.command(Command::Record(spans), None).await.is_ok() {
            paths.into_iter().for_each(|path| drop(files::remove(path)));
        }
    }

    /// `name` is a task's id, or the start of a trace's.
    pub(crate) fn trace(&self, name: &str) -> Result<TraceView, Refusal> {
        let trace = self.find_trace(name)?;
        let (world, mut spans) = (self.world(), self.read(|store| store.spans(&trace))?);
        spans.sort_by_key(|span| span.started_at);
        let views = spans.into_iter().map(|span| view(&world, span)).collect();
        Ok(TraceView { trace, spans: as_tree(views), export_error: self.exporter.failure() })
    }

    fn find_trace(&self, name: &str) -> Result<TraceId, Refusal> {
        if let Some(id) = name.parse::<TaskId>().ok().filter(|_| name.len() < SHORTEST_PREFIX) {
            return Ok(self.task(id)?.trace());
        }
        let remedy =
            "give a task's id, or at least 8 digits of a trace's; `inspan trace` lists the newest";
        let prefix = name.to_ascii_lowercase();
        let found = self.read(|store| store.traces_from(&prefix))?;
        match &found[..] {
            [only] if name.len() >= SHORTEST_PREFIX => Ok(only.clone()),
            _ => {
                let message = format!("`{}` names no single trace", text::subject(name));
                Err(Refusal::new(RefusalKind::NotFound, message, remedy))
            }
        }
    }
}

fn view(world: &World, mut span: Span) -> SpanView {
    let task = span.task.and_then(|id| world.tasks.get(&id)).filter(|it| it.trace() == span.trace);
    let run = task.and_then(|task| task.run()).filter(|run| Some(run.id) == span.run);
    if let Some(record) = task.and_then(|task| task.runs.last()).filter(|_| run.is_some()) {
        span.usage = record.usage;
    }
    let liveness = match (span.kind, run.map(|run| (run, run.host.as_ref().map(process::liveness))))
    {
        (_, Some((_, Some(process::Liveness::Dead)))) | (SpanKind::Run, None) => Liveness::Dead,
        (_, Some((run, Some(process::Liveness::Live)))) if run.unknown_since.is_none() => {
            Liveness::Live
        }
        (_, Some(_)) => Liveness::Unknown,
        (_, None) if task.is_some_and(|task| !task.is_final()) => Liveness::Live,
        (_, None) => Liveness::Dead,
    };
    SpanView {
        liveness: span.ended_at.is_none().then_some(liveness),
        depth: 0,
        cost_usd: None,
        span,
    }
}

/// Puts each span after its parent, and gives it its depth and its whole cost.
fn as_tree(spans: Vec<SpanView>) -> Vec<SpanView> {
    let known: BTreeSet<SpanId> = spans.iter().map(|it| it.span.id.clone()).collect();
    let mut children: BTreeMap<Option<SpanId>, Vec<SpanView>> = BTreeMap::new();
    for mut view in spans {
        view.span.parent.take_if(|parent| !known.contains(parent));
        children.entry(view.span.parent.clone()).or_default().push(view);
    }
    let mut ahead: Vec<SpanView> = children.remove(&None).into_iter().flatten().rev().collect();
    let mut tree = Vec::new();
    while let Some(view) = ahead.pop() {
        let below = children.remove(&Some(view.span.id.clone())).into_iter().flatten().rev();
        ahead.extend(below.map(|child| SpanView { depth: view.depth + 1, ..child }));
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
