//! What a browser meets on a TCP listener: a check of where it comes from, the dashboard's page, and gRPC-Web.

mod dashboard;
mod guard;
mod page;
mod scrape;

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use tonic::body::Body;
use tower::{Layer, Service, ServiceExt};

pub use self::{
    dashboard::{CODE_LIFETIME, Dashboard, forget_dashboard},
    guard::{Guard, HostName, Origin},
    page::Page,
    scrape::Scrape,
};
use super::access::bearer;

/// Outside the gRPC layers of a TCP listener. Every RPC goes on to the layers within, which ask for the token.
#[derive(Clone)]
pub struct Site<S = ()> {
    guard: Arc<Guard>,
    page: Page,
    /// Set on the dashboard's own listener, where its one-time codes are good.
    dashboard: Option<Arc<Dashboard>>,
    inner: S,
}

impl Site {
    pub fn new(guard: Guard, page: Page, dashboard: Option<Arc<Dashboard>>) -> Self {
        Self { guard: Arc::new(guard), page, dashboard, inner: () }
    }
}

impl<S> Layer<S> for Site {
    type Service = Site<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Site { guard: self.guard.clone(), page: self.page.clone(), dashboard: self.dashboard.clone(), inner }
    }
}

impl<S> Service<Request<Body>> for Site<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send> + Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Self { guard, page, dashboard, inner } = self.clone();
        Box::pin(async move {
            if guard::is_plain_grpc(&request) {
                return inner.oneshot(request).await;
            }
            let grant = match guard.check(&request) {
                Ok(grant) => grant,
                Err(refusal) => return Ok(text(StatusCode::FORBIDDEN, refusal)),
            };
            let (method, path) = (request.method().clone(), request.uri().path().to_owned());
            let mut response = match (method, dashboard) {
                (Method::OPTIONS, _) => text(StatusCode::NO_CONTENT, ""),
                (Method::GET | Method::HEAD, _) => page.serve(path).await,
                (Method::POST, Some(dashboard)) if path == "/sign-in" => sign_in(&dashboard, bearer(&request)),
                _ => inner.oneshot(request).await?,
            };
            grant.apply(response.headers_mut());
            // It also keeps a browser from holding back the start of a stream to guess at its type.
            response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            Ok(response)
        })
    }
}

fn sign_in(dashboard: &Dashboard, code: Option<&str>) -> Response<Body> {
    match code.and_then(|code| dashboard.redeem(code)) {
        Some(token) => text(StatusCode::OK, token),
        None => text(StatusCode::UNAUTHORIZED, "This link has been used or has expired. Run `agenthost dashboard`."),
    }
}

fn text(status: StatusCode, body: impl Into<String>) -> Response<Body> {
    let mut response = Response::new(Body::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
