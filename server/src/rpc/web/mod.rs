//! What a browser meets on a TCP listener: a check of where it comes from, the dashboard's page, and gRPC-Web.

mod dashboard;
mod guard;
mod page;
mod tabs;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Method, StatusCode, header};

pub use self::dashboard::{CODE_LIFETIME, Dashboard, drop_exposed_token};
pub use self::guard::{Guard, HostName, Origin, is_plain_grpc};
pub use self::page::Page;
pub use self::tabs::Tabs;
use super::access::{Tokens, bearer};

const STALE_LINK: &str = "This link has been used or has expired. Run `agenthost dashboard`.";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub type Metrics = Arc<dyn Fn() -> String + Send + Sync>;

pub struct Site {
    pub guard: Guard,
    pub page: Page,
    pub tabs: Tabs,
    /// Set on the dashboard's own listener, where its one-time codes are good.
    pub dashboard: Option<Arc<Dashboard>>,
}

/// Outside the gRPC layers of a TCP listener. Every RPC goes on to the layers within, which ask for the token.
pub async fn serve_browser(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    if is_plain_grpc(&request) {
        return next.run(request).await;
    }
    let other_origin = match site.guard.check(&request) {
        Ok(origin) => origin,
        Err(refusal) => return text(StatusCode::FORBIDDEN, refusal),
    };
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let mut response = match (method, &site.dashboard) {
        (Method::OPTIONS, _) => text(StatusCode::NO_CONTENT, ""),
        (Method::GET | Method::HEAD, _) => site.page.clone().serve(path).await,
        (Method::POST, _) if path == "/challenge" => site.tabs.challenge().await,
        (Method::POST, _) if path == "/key" => site.tabs.key(&request),
        (Method::POST, Some(dashboard)) if path == "/sign-in" => {
            match bearer(&request).and_then(|code| dashboard.redeem(code)) {
                Some(token) => text(StatusCode::OK, token),
                None => text(StatusCode::UNAUTHORIZED, STALE_LINK),
            }
        }
        _ => next.run(request).await,
    };
    guard::grant(other_origin, response.headers_mut());
    // It also keeps a browser from holding back the start of a stream to guess at its type.
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// `GET /metrics`, for Prometheus. It sits outside the checks on browsers, since a scraper may use any name for the
/// host, and no page has the token.
pub async fn scrape(State((metrics, tokens)): State<(Metrics, Arc<Tokens>)>, request: Request, next: Next) -> Response {
    if request.method() != Method::GET || request.uri().path() != "/metrics" {
        next.run(request).await
    } else if tokens.admit(&request) || tokens.grant(&request).is_some_and(|grant| grant.workspace.is_none()) {
        ([(header::CONTENT_TYPE, OPEN_METRICS)], text(StatusCode::OK, metrics())).into_response()
    } else if tokens.grant(&request).is_some() {
        text(StatusCode::FORBIDDEN, "The metrics concern the whole host, so they take a token with no workspace.")
    } else {
        let fix = "Send `authorization: Bearer <the text of the host's token file>`.";
        ([(header::WWW_AUTHENTICATE, "Bearer")], text(StatusCode::UNAUTHORIZED, fix)).into_response()
    }
}

fn text(status: StatusCode, body: impl Into<String>) -> Response {
    (status, [(header::CACHE_CONTROL, "no-store")], body.into()).into_response()
}
