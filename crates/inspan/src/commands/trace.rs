//! `trace`.

use inspan_config::OtlpCollector;
use inspan_core::trace::Span;
use inspan_core::{UserError, text};
use inspan_protocol::trace::TraceView;
use serde_json::json;

use crate::args::TraceArgs;
use crate::printer::{self, Printer};
use crate::{Context, Exit, ExitResult, render};

pub(super) async fn trace(TraceArgs { id, jsonl, otlp }: TraceArgs, cx: &Context) -> ExitResult {
    let Some(id) = id else {
        let roots: Vec<Span> = cx.client.get("/v1/traces").await?;
        if roots.is_empty() {
            cx.out.info("Nothing has been recorded yet.");
        }
        cx.out.data(&roots[..], render::trace::roots);
        return Ok(Exit::Success);
    };
    let id = id.trim_start_matches('#');
    if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        let message = format!("`{}` is not a task or trace id", text::subject(id));
        return Err(UserError::bad_input(message, "`inspan trace` lists the newest traces"));
    }
    let trace: TraceView = cx.client.get(&format!("/v1/traces/{id}")).await?;
    if let Some(why) = &trace.export_error {
        printer::warn(format!("spans are not reaching the endpoint in the config: {why}"));
    }
    match otlp {
        Some(url) => export(url, trace, cx).await?,
        None if jsonl => trace.spans.iter().for_each(|span| Printer { json: true }.json_only(span)),
        None if trace.spans.is_empty() && !cx.out.json => {
            cx.out.info("The trace has no spans. Old ones are removed after `history_retention`.")
        }
        None => cx.out.data(&trace, render::trace::tree),
    }
    Ok(Exit::Success)
}

async fn export(url: String, trace: TraceView, cx: &Context) -> Result<(), UserError> {
    // The configured headers are credentials, so they are sent only to the configured endpoint.
    let configured = cx.config().ok().and_then(|config| config.collector);
    let configured = configured.filter(|collector| collector.url == url);
    let collector = configured.unwrap_or(OtlpCollector { url, headers: Default::default() });
    let spans: Vec<Span> = trace.spans.into_iter().map(|view| view.span).collect();
    let mut client = inspan_daemon::OtlpClient::new(&cx.client.environment);
    let sent = client.export(&collector, &spans).await.map_err(|why| {
        let remedy = "give --otlp the address of a collector's OTLP/HTTP port, such as http://localhost:4318";
        UserError::failure(format!("cannot export the trace: {why}"), remedy)
    })?;
    let open = spans.len() - sent;
    cx.out.data(&json!({"sent": sent, "open": open}), |_| {
        let rest =
            if open > 0 { format!("; {open} still open were left out") } else { String::new() };
        format!("Sent {}{rest}.", text::count(sent, "span"))
    });
    Ok(())
}
