//! The middleware that checks the `Host`, the `Origin` and the token of every web request.
//!
//! The token is never a cookie, since a browser sends those to every port of a host. The page keeps
//! it in its origin's storage, and its scripts send it as a header. A navigation cannot carry a
//! header, so it gets an empty page whose script fetches the content.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use futures_util::StreamExt;
use inspan_core::{UserError, UserErrorKind};
use subtle::ConstantTimeEq;

use super::{AuthTokens, WebSettings};
use crate::blocking_calls::lock;
use crate::http_responses::ApiError;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    // A proxy that buffered an event stream would freeze the page.
    ("x-accel-buffering", "no"),
];

/// What a request's token lets it do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AccessLevel {
    Full,
    Observer,
}

#[derive(serde::Deserialize)]
struct SignInQuery {
    token: String,
}

enum AllowedRequestKind {
    Pass(AccessLevel),
    /// A script or a style sheet, which is the same for everyone.
    Asset,
    /// A browser's navigation, with the token to keep if its address had one.
    Navigation(Option<String>),
}

pub(super) async fn authenticate(
    State(sessions): State<Arc<AuthTokens>>,
    mut request: Request,
    next: Next,
) -> Response {
    let mut changes = sessions.settings.subscribe();
    let settings = changes.borrow_and_update().clone();
    let admission = match &settings {
        Some(settings) => admit(&sessions, settings, &request),
        None => Err((StatusCode::FORBIDDEN, "the web page is off")),
    };
    let expiry = settings.and_then(|settings| expire_old_cookie(&settings, &request));
    let mut response = match admission {
        Err((status, why)) => reject(&request, status, why),
        Ok(AllowedRequestKind::Asset) => next.run(request).await,
        Ok(AllowedRequestKind::Navigation(token)) => {
            Html(inspan_board::html::shell(token.as_deref())).into_response()
        }
        Ok(AllowedRequestKind::Pass(access)) => {
            request.extensions_mut().insert(access);
            let response = next.run(request).await;
            let is_stream = response
                .headers()
                .get(header::CONTENT_TYPE)
                .is_some_and(|kind| kind == "text/event-stream");
            // A stream lasts only as long as the token that opened it.
            let revoked = async move { _ = changes.changed().await };
            if is_stream {
                response.map(|body| Body::from_stream(body.into_data_stream().take_until(revoked)))
            } else {
                response
            }
        }
    };
    let headers = response.headers_mut();
    headers.extend(
        HEADERS
            .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))),
    );
    headers.extend(expiry.map(|cookie| (header::SET_COOKIE, cookie)));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or("?"))
}

fn admit(
    sessions: &AuthTokens,
    settings: &WebSettings,
    request: &Request,
) -> Result<AllowedRequestKind, (StatusCode, &'static str)> {
    let forbid = |why| Err((StatusCode::FORBIDDEN, why));
    let host = header(request, "host").unwrap_or_default().to_ascii_lowercase();
    if !settings.answers_to(&host) {
        return forbid(
            "inspan does not answer to this host name; `inspan web --public-url URL` adds one",
        );
    }
    let is_own = |origin: &str| {
        Some(origin) == settings.public_url.as_deref()
            || origin.strip_prefix("http://") == Some(&host)
    };
    // Another port of this machine counts as the same site, and is refused like any other.
    let is_embedded = header(request, "sec-fetch-site").is_some_and(|site| site.ends_with("-site"))
        && header(request, "sec-fetch-dest") != Some("document");
    if is_embedded || header(request, "origin").is_some_and(|origin| !is_own(origin)) {
        return forbid("the request comes from another site");
    }
    let reads = [Method::GET, Method::HEAD].contains(request.method());
    if reads && let Ok(Query(SignInQuery { token })) = Query::try_from_uri(request.uri()) {
        let mut one_time = lock(&sessions.one_time);
        let token = one_time
            .take_if(|(once, _)| is_same(once, &token))
            .map_or(token, |(_, lasting)| lasting);
        if settings.access(&token).is_some() {
            return Ok(AllowedRequestKind::Navigation(Some(token)));
        }
    }
    let path = request.uri().path();
    if reads && path.strip_prefix("/assets/").and_then(inspan_board::html::asset).is_some() {
        return Ok(AllowedRequestKind::Asset);
    }
    let is_navigation = reads
        && !path.starts_with("/v1/")
        && header(request, "accept").is_some_and(|kinds| kinds.contains("text/html"));
    let bearer = header(request, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    match bearer.and_then(|token| settings.access(token)) {
        None if is_navigation => Ok(AllowedRequestKind::Navigation(None)),
        None => Err((StatusCode::UNAUTHORIZED, "you are not signed in")),
        Some(AccessLevel::Observer) if !reads => forbid("this sign-in may only read"),
        Some(access) => Ok(AllowedRequestKind::Pass(access)),
    }
}

fn is_same(a: &str, b: &str) -> bool {
    a.as_bytes().ct_eq(b.as_bytes()).into()
}

/// Earlier versions kept the token in a cookie, which a browser may still have.
fn expire_old_cookie(settings: &WebSettings, request: &Request) -> Option<HeaderValue> {
    let start = format!("inspan-{}=", settings.address.port());
    header(request, "cookie").filter(|cookies| cookies.contains(&start))?;
    HeaderValue::from_str(&format!("{start}; Path=/; Max-Age=0")).ok()
}

fn reject(request: &Request, status: StatusCode, why: &str) -> Response {
    let error = UserError::new(
        UserErrorKind::Forbidden,
        why,
        "run `inspan web`, and open the link that it prints",
    );
    if request.uri().path().starts_with("/v1/") {
        (status, ApiError(error)).into_response()
    } else {
        (status, Html(inspan_board::html::sign_in_page(&error))).into_response()
    }
}

impl WebSettings {
    fn access(&self, token: &str) -> Option<AccessLevel> {
        let tokens =
            [(&self.token, AccessLevel::Full), (&self.observer_token, AccessLevel::Observer)];
        tokens.into_iter().find_map(|(known, access)| is_same(known, token).then_some(access))
    }

    /// Any other name could be one that an attacker has pointed at this machine. Any port is
    /// accepted, because a tunnel may use its own.
    fn answers_to(&self, host: &str) -> bool {
        if host.contains('@') {
            return false;
        }
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let own = self.address.ip();
        let name = authority.host();
        let is_own = |ip: IpAddr| ip.is_loopback() || ip == own || own.is_unspecified();
        self.public_url
            .as_deref()
            .and_then(|url| url.split_once("://"))
            .is_some_and(|(_, public)| public == host)
            || name == "localhost"
            || name.trim_matches(['[', ']']).parse().is_ok_and(is_own)
    }
}
