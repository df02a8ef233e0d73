//! `web`.

use std::process::{Command, Stdio};

use inspan_core::{Environment, UserError};
use inspan_protocol::board::{WebLinks, WebRequest};
use inspan_sys::files;
use serde_json::json;

use crate::args::WebArgs;
use crate::client::Client;
use crate::printer::{self, PLAIN, Printer, paint};
use crate::{Context, Exit, ExitResult};

pub(super) async fn web(args: WebArgs, cx: &Context) -> ExitResult {
    let WebArgs { observe, no_open, listen, public_url, reset, off } = args;
    let request = WebRequest { off, reset, observe, listen, public_url };
    // A read-only link is meant for someone else. Opening it would replace this browser's own
    // token.
    let opens_browser = !no_open && !observe && !cx.out.json && cx.client.ssh.is_none();
    open(&cx.client, request, opens_browser.then_some(&cx.client.environment), cx.out).await?;
    Ok(Exit::Success)
}

/// Prints the link. Given the user's environment as `desktop`, it also opens a browser.
pub(super) async fn open(
    client: &Client,
    request: WebRequest,
    desktop: Option<&Environment>,
    out: Printer,
) -> Result<(), UserError> {
    let observes = request.observe;
    let links: WebLinks = client.post("/v1/web", request).await?;
    if links.is_exposed {
        printer::warn(
            "other machines can reach this address, and nothing encrypts the token on its way",
        );
    }
    out.data(&json!({"url": links.url}), |_| {
        links.url.iter().map(|url| paint(PLAIN, url)).collect()
    });
    out.info(match links.url {
        None => "The web page is off, and its links no longer work.",
        Some(_) if observes => "Whoever has this link can read every task, and change nothing.",
        Some(_) => "Whoever has this link can run commands as you.",
    });
    if let Some((url, environment)) = links.one_time_url.zip(desktop) {
        browse(&url, environment);
    }
    Ok(())
}

/// Opens `url` if there is a browser. If not, the printed link is enough.
fn browse(url: &str, environment: &Environment) {
    let has_screen =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| environment.get(name).is_some());
    let default_opener =
        if cfg!(target_os = "macos") { Some("open") } else { has_screen.then_some("xdg-open") };
    let chosen = environment.get("BROWSER").and_then(|list| list.to_str()?.split(':').next());
    let mut programs = chosen.into_iter().chain(default_opener);
    if let Some(program) =
        programs.find_map(|name| files::find_program(name, environment.get("PATH")))
    {
        let mut browser = Command::new(program);
        browser.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Err(error) = browser.spawn() {
            printer::warn(format!("cannot open a browser: {error}"));
        }
    }
}
