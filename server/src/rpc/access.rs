//! The bearer token that every call over TCP needs.

use std::{
    future::{Ready, ready},
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::Either;
use http::{Request, Response, header::AUTHORIZATION};
use subtle::ConstantTimeEq;
use tonic::{Status, body::Body};
use tower::{Layer, Service};

use crate::error::Reason;

/// Open, so that an orchestrator's probe needs no secret.
pub const HEALTH: &str = "/grpc.health.v1.Health/";

pub fn bearer<B>(request: &Request<B>) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub fn has_token<B>(request: &Request<B>, token: &str) -> bool {
    bearer(request).is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into())
}

#[derive(Clone)]
pub struct RequireToken<S = ()> {
    token: Arc<str>,
    inner: S,
}

impl RequireToken {
    pub fn new(token: &str) -> Self {
        Self { token: token.into(), inner: () }
    }
}

impl<S> Layer<S> for RequireToken {
    type Service = RequireToken<S>;

    fn layer(&self, inner: S) -> Self::Service {
        RequireToken { token: self.token.clone(), inner }
    }
}

impl<S> RequireToken<S> {
    fn admits<B>(&self, request: &Request<B>) -> bool {
        request.uri().path().starts_with(HEALTH) || has_token(request, &self.token)
    }
}

impl<S: Service<Request<B>, Response = Response<Body>>, B> Service<Request<B>> for RequireToken<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if self.admits(&request) {
            return Either::Left(self.inner.call(request));
        }
        let message =
            "The token is missing or wrong. Send `authorization: Bearer <the text of the host's token file>`.";
        Either::Right(ready(Ok(Status::from(Reason::Unauthenticated.because(message)).into_http())))
    }
}
