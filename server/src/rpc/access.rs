//! The bearer token that every call over TCP needs.

use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{Error, Reason};
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::access::{Grant, NamedTokens};
use crate::error::status;
use crate::secrets::{hmac_hex, random_hex};

/// Open, so that an orchestrator's probe needs no secret.
pub const HEALTH: &str = "/grpc.health.v1.Health/";
/// A health request holds one service's name.
const MAX_OPEN_REQUEST: usize = 1024;
const OPEN_REQUEST_PATIENCE: Duration = Duration::from_secs(5);

/// What one listener takes as a token. `web/tabs.rs` says what the three last fields are for.
pub struct Tokens {
    lasting: String,
    named: NamedTokens,
    finished: CancellationToken,
    pub tab_key: String,
    pub challenge: String,
    tab_token: String,
}

impl Tokens {
    pub fn new(lasting: String, named: NamedTokens, finished: CancellationToken) -> Arc<Self> {
        let (tab_key, challenge) = (hmac_hex(&lasting, "agenthost tab key"), random_hex(64));
        Arc::new(Self { tab_token: hmac_hex(&tab_key, &challenge), lasting, named, finished, tab_key, challenge })
    }

    /// The rights of the named token that the request has, unless it has expired.
    pub fn grant(&self, request: &Request) -> Option<Arc<Grant>> {
        self.named.find(bearer(request)?).filter(|grant| grant.check().is_ok())
    }

    /// Whether the request has the listener's own token, which may do everything.
    pub fn admit(&self, request: &Request) -> bool {
        let is = |token: &str| bearer(request).is_some_and(|given| given.as_bytes().ct_eq(token.as_bytes()).into());
        // A host that has finished gives up its port while it still serves open connections.
        is(&self.lasting) || is(&self.tab_token) && !self.finished.is_cancelled()
    }
}

pub fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub async fn require_token(State(tokens): State<Arc<Tokens>>, mut request: Request, next: Next) -> Response {
    if tokens.admit(&request) {
        next.run(request).await
    } else if let Some(grant) = tokens.grant(&request) {
        request.extensions_mut().insert(grant);
        next.run(request).await
    } else if request.uri().path().starts_with(HEALTH) {
        match read_whole(request, OPEN_REQUEST_PATIENCE).await {
            Ok(request) => next.run(request).await,
            Err(refusal) => refusal.into_http(),
        }
    } else if let Some(expired) = bearer(&request).and_then(|secret| tokens.named.find(secret)?.check().err()) {
        expired.into_http()
    } else if tokens.finished.is_cancelled() {
        status(Error::stopping()).into_http()
    } else {
        let fix = "Send `authorization: Bearer <the text of the host's token file>`.";
        status(Reason::Unauthenticated.because(format!("The token is missing or wrong, or was revoked. {fix}")))
            .into_http()
    }
}

/// A request with no token must be small and come at once.
async fn read_whole(request: Request, patience: Duration) -> Result<Request, Status> {
    let (head, body) = request.into_parts();
    match tokio::time::timeout(patience, to_bytes(body, MAX_OPEN_REQUEST)).await {
        Ok(Ok(bytes)) => Ok(Request::from_parts(head, bytes.into())),
        Ok(Err(_)) => {
            Err(status(Reason::LimitReached.because(format!(
                "A request with no token may have {MAX_OPEN_REQUEST} bytes. Send the token, or less."
            ))))
        }
        Err(_) => Err(Status::deadline_exceeded(format!(
            "A request with no token must arrive within {patience:?}. Send it whole."
        ))),
    }
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, Bytes};

    use super::*;

    #[tokio::test]
    async fn a_request_with_no_token_that_never_ends_is_given_up() {
        let body = Body::from_stream(futures_util::stream::pending::<std::io::Result<Bytes>>());
        assert_eq!(
            read_whole(Request::new(body), Duration::ZERO).await.unwrap_err().code(),
            tonic::Code::DeadlineExceeded
        );
    }

    #[test]
    fn a_tabs_token_ends_as_the_host_gives_up_its_port() {
        let tokens = Tokens::new("token".into(), NamedTokens::new("".as_ref()), CancellationToken::new());
        let request = Request::builder().header(AUTHORIZATION, format!("Bearer {}", tokens.tab_token));
        let request = request.body(Body::empty()).unwrap();
        assert!(tokens.admit(&request));
        tokens.finished.cancel();
        assert!(!tokens.admit(&request));
    }
}
