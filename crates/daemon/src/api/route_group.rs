//! Serving and describing the same handlers, from one list.
//!
//! `utoipa-axum` does this too, but it builds every schema along with the router. That takes 4 MB
//! and slows each start of the daemon, for a document that is seldom asked for.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on_service};
use utoipa::openapi::{HttpMethod, OpenApi};

/// Routes whose handlers share the state `S`.
pub(super) struct RouteGroup<S> {
    pub(super) serve: fn(S) -> Router,
    pub(super) describe: fn() -> OpenApi,
}

impl<S> RouteGroup<S> {
    pub(super) fn with_state(self, state: S) -> Router {
        (self.serve)(state)
    }

    pub(super) fn description(self) -> OpenApi {
        (self.describe)()
    }
}

/// Makes a [`RouteGroup`] of handlers that each have a `#[utoipa::path]`.
macro_rules! route_group {
    ($($handler:ident),+ $(,)?) => {{
        use $crate::api::route_group::{RouteGroup, add_route};

        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($handler),+))]
        struct RouteGroupOpenApi;

        let serve = |state| {
            let mut router = axum::Router::new();
            $(router = add_route(router, pastey::paste!([<__path_ $handler>]), $handler, &state);)+
            router
        };
        RouteGroup { serve, describe: <RouteGroupOpenApi as utoipa::OpenApi>::openapi }
    }};
}
pub(super) use route_group;

/// `_path` is the type that `#[utoipa::path]` has made for `handler`: `__path_` and its name.
pub(super) fn add_route<P: utoipa::Path, T: 'static, S: Clone + Send + Sync + 'static>(
    router: Router,
    _path: P,
    handler: impl Handler<T, S>,
    state: &S,
) -> Router {
    let method = match P::methods()[..] {
        [HttpMethod::Get] => MethodFilter::GET,
        [HttpMethod::Post] => MethodFilter::POST,
        [HttpMethod::Put] => MethodFilter::PUT,
        [HttpMethod::Patch] => MethodFilter::PATCH,
        [HttpMethod::Delete] => MethodFilter::DELETE,
        _ => panic!("a handler of {} must take one of GET, POST, PUT, PATCH and DELETE", P::path()),
    };
    router.route(&P::path(), on_service(method, handler.with_state(state.clone())))
}
