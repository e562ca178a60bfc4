//! Named tokens, and what each may do.
//!
//! It stands in front of any implementation of the API, and learns what it needs through that API. A listener
//! [finds](NamedTokens::find) a caller's [`Grant`] and puts it in the request's extensions as an `Arc`. [`guard`] then
//! holds the call to the table in `rules.rs`. A request with no grant is the user's own, and passes untouched.

mod call;
mod checks;
mod file;
mod frames;
mod grant;
mod rules;
mod service;
mod store;
mod view;

use std::sync::Arc;

use agenthost_core::{Reason, quoted};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use tonic::Status;

use self::call::Call;
pub use self::grant::{Grant, Scope};
use self::rules::{Reach, Rule};
pub use self::store::NamedTokens;
use self::view::View;
use crate::error::status;

const REVOKE: &str = "/agenthost.v1.TokenService/RevokeToken";

/// Puts the rules in front of the gRPC services in `api`. `message_bytes` is the largest request that they take.
pub fn guard(api: Router, message_bytes: usize) -> Router {
    api.clone().layer(from_fn_with_state((api, message_bytes), enforce))
}

async fn enforce(State((api, message_bytes)): State<(Router, usize)>, request: Request, next: Next) -> Response {
    let Some(grant) = request.extensions().get::<Arc<Grant>>().cloned() else { return next.run(request).await };
    // A token may revoke itself, and should hear that it worked.
    let can_be_cut = request.uri().path() != REVOKE;
    let answer = answer(View { grant: grant.clone(), api }, message_bytes, request, next);
    let outcome = tokio::select! {
        biased;
        ended = grant.ended(), if can_be_cut => Err(ended),
        outcome = answer => outcome,
    };
    match outcome {
        Ok(response) if can_be_cut => frames::until_ended(response, grant),
        Ok(response) => response,
        Err(refusal) => refusal.into_http(),
    }
}

async fn answer(view: View, message_bytes: usize, request: Request, next: Next) -> Result<Response, Status> {
    let (grant, path) = (view.grant.clone(), request.uri().path());
    grant.check()?;
    let rule = rules::of(path);
    // A caller can make up any path.
    let method = if rule.is_some() { path.rsplit('.').next().unwrap_or(path).to_owned() } else { quoted(path) };
    if rule.as_ref().is_none_or(|rule| rule.scope > Scope::Read) {
        tracing::info!(token = %grant.name, %method, "called with a named token");
    }
    if grant.is_unlimited() {
        return Ok(next.run(request).await);
    }
    let Some(Rule { scope, reach }) = rule else {
        return Err(denied(&grant, format!("{method} has no rule, so it takes an admin token with no workspace.")));
    };
    if scope > grant.scope {
        return Err(denied(&grant, format!("{method} takes the scope {scope}.")));
    }
    match reach {
        Reach::WholeHost if grant.workspace.is_some() => {
            Err(denied(&grant, format!("{method} concerns the whole host, so it takes a token with no workspace.")))
        }
        Reach::NoWorkspace | Reach::WholeHost => Ok(next.run(request).await),
        Reach::Checked(check) => check(Call::read(view, request, next, message_bytes).await?).await,
    }
}

/// `why` is a sentence that says what would be allowed.
fn denied(grant: &Grant, why: impl AsRef<str>) -> Status {
    tracing::info!(token = %grant.name, "refused a call outside its token's rights");
    let place = grant.workspace.as_ref().map(|id| format!(" in the workspace {}", quoted(id))).unwrap_or_default();
    let message = format!("The token {} has the scope {}{place}. {}", grant.name, grant.scope, why.as_ref());
    status(Reason::PermissionDenied.because(message))
}
