//! TokenService.

use std::time::{Duration, SystemTime};

use agenthost_core::{AgentName, Error, WorkspaceId};
use agenthost_proto::v1 as pb;
use agenthost_proto::v1::token_service_server::TokenService;
use agenthost_sys::slow;
use tonic::{Request, Response, Status};

use super::file::Record;
use super::{NamedTokens, Scope};
use crate::error::status;
use crate::secrets::{random_hex, token_hash};

/// Lets a person, or a scanner of secrets, know a token when they see one.
const SECRET_PREFIX: &str = "agenthost_";
const LONGEST_LIFE_SECONDS: i64 = 100 * 365 * 24 * 3600;

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl TokenService for NamedTokens {
    async fn create_token(&self, call: Request<pb::CreateTokenRequest>) -> Reply<pb::CreateTokenResponse> {
        let secret = format!("{SECRET_PREFIX}{}", random_hex(64));
        let (tokens, record) = (self.clone(), record(call.get_ref(), &secret).map_err(status)?);
        let token = describe(record.clone());
        slow::blocking(move || tokens.add(record)).await.map_err(status)?;
        tracing::info!(name = %token.name, scope = token.scope().as_str_name(), "made a token");
        Ok(Response::new(pb::CreateTokenResponse { token: Some(token), secret }))
    }

    async fn list_tokens(&self, _: Request<pb::ListTokensRequest>) -> Reply<pb::ListTokensResponse> {
        let tokens = self.clone();
        let mut records = slow::blocking(move || tokens.list()).await.map_err(status)?;
        records.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(Response::new(pb::ListTokensResponse { tokens: records.into_iter().map(describe).collect() }))
    }

    async fn revoke_token(&self, call: Request<pb::RevokeTokenRequest>) -> Reply<pb::RevokeTokenResponse> {
        let name = AgentName::new(&call.get_ref().name).map_err(status)?;
        let (tokens, revoked) = (self.clone(), name.clone());
        slow::blocking(move || tokens.revoke(revoked.as_str())).await.map_err(status)?;
        tracing::info!(%name, "revoked a token");
        Ok(Response::new(pb::RevokeTokenResponse {}))
    }
}

fn record(request: &pb::CreateTokenRequest, secret: &str) -> Result<Record, Error> {
    // It follows the rules of an agent's name, which keep it plain in a log.
    let name = AgentName::new(&request.name)?.to_string();
    let scope = match request.scope() {
        pb::TokenScope::Read => Scope::Read,
        pb::TokenScope::Prompt => Scope::Prompt,
        pb::TokenScope::Admin => Scope::Admin,
        pb::TokenScope::Unspecified => return Err(Error::invalid("`scope` is required. Use read, prompt or admin.")),
    };
    let workspace = WorkspaceId::optional(&request.workspace_id)?.map(|id| id.to_string());
    let life = |span: prost_types::Duration| match (span.seconds, span.nanos) {
        (seconds @ 0..=LONGEST_LIFE_SECONDS, nanos @ 0..) if seconds > 0 || nanos > 0 => {
            Ok(Duration::new(seconds as u64, nanos as u32))
        }
        _ => Err(Error::invalid("`expires_in` must be above zero and at most 100 years. Unset means never.")),
    };
    let created_at = SystemTime::now();
    let expires_at = request.expires_in.map(life).transpose()?.map(|life| created_at + life);
    let (sha256, cursor_key) = (token_hash(secret).0, random_hex(64));
    Ok(Record { name, sha256, scope, workspace, created_at, expires_at, cursor_key })
}

fn describe(record: Record) -> pb::Token {
    let scope = match record.scope {
        Scope::Read => pb::TokenScope::Read,
        Scope::Prompt => pb::TokenScope::Prompt,
        Scope::Admin => pb::TokenScope::Admin,
    };
    pb::Token {
        name: record.name,
        scope: scope.into(),
        workspace_id: record.workspace.unwrap_or_default(),
        created_at: Some(record.created_at.into()),
        expires_at: record.expires_at.map(Into::into),
    }
}
