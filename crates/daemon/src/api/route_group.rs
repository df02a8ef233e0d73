//! Serving and describing the same handlers, from one list.
//!
//! `utoipa-axum` does this too, but it builds every schema along with the router. That takes 4 MB
//! and slows each start of the daemon, for a document that is seldom asked for.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use utoipa::openapi::{HttpMethod, OpenApi};

/// Routes whose handlers share the state `S`.
pub(super) struct RouteGroup<S> {
    pub(super) router: Router<S>,
    pub(super) describe: fn() -> OpenApi,
}

/// Makes a [`RouteGroup`] of handlers that each have a `#[utoipa::path]`.
macro_rules! route_group {
    ($($handler:ident),+ $(,)?) => {{
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($handler),+))]
        struct Description;

        let describe = <Description as utoipa::OpenApi>::openapi;
        $crate::api::route_group::RouteGroup { router: axum::Router::new(), describe }
            $(.route(pastey::paste!([<__path_ $handler>]), $handler))+
    }};
}
pub(super) use route_group;

impl<S: Clone + Send + Sync + 'static> RouteGroup<S> {
    /// `_path` is the type that `#[utoipa::path]` has made for `handler`.
    pub(super) fn route<P: utoipa::Path, T: 'static>(
        self,
        _path: P,
        handler: impl Handler<T, S>,
    ) -> Self {
        let method = match P::methods()[..] {
            [HttpMethod::Get] => MethodFilter::GET,
            [HttpMethod::Post] => MethodFilter::POST,
            [HttpMethod::Patch] => MethodFilter::PATCH,
            _ => panic!("a handler of {} must take one of GET, POST and PATCH", P::path()),
        };
        Self { router: self.router.route(&P::path(), on(method, handler)), ..self }
    }

    pub(super) fn with_state(self, state: S) -> Router {
        self.router.with_state(state)
    }

    pub(super) fn description(self) -> OpenApi {
        (self.describe)()
    }
}
