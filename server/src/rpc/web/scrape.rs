//! `GET /metrics`, for Prometheus.

use std::{
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::Either;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use tonic::body::Body;
use tower::{Layer, Service};

use super::text;
use crate::{host::Host, rpc::access::has_token};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// It sits outside the checks on browsers, since a scraper may use any name for the host, and no page has the token.
#[derive(Clone)]
pub struct Scrape<S = ()> {
    host: Arc<Host>,
    token: Arc<str>,
    inner: S,
}

impl Scrape {
    pub fn new(host: Arc<Host>, token: &str) -> Self {
        Self { host, token: token.into(), inner: () }
    }
}

impl<S> Layer<S> for Scrape {
    type Service = Scrape<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Scrape { host: self.host.clone(), token: self.token.clone(), inner }
    }
}

impl<S: Service<Request<Body>, Response = Response<Body>>> Service<Request<Body>> for Scrape<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if request.method() != Method::GET || request.uri().path() != "/metrics" {
            return Either::Left(self.inner.call(request));
        }
        let (mut response, name, value) = match has_token(&request, &self.token) {
            true => (text(StatusCode::OK, self.host.metrics()), header::CONTENT_TYPE, OPEN_METRICS),
            false => {
                let fix = "Send `authorization: Bearer <the text of the host's token file>`.";
                (text(StatusCode::UNAUTHORIZED, fix), header::WWW_AUTHENTICATE, "Bearer")
            }
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        Either::Right(ready(Ok(response)))
    }
}
