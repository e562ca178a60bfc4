use std::time::{Duration, SystemTime};

use agenthost_client::{
    StatusExt,
    v1::{
        CreateTokenRequest, ListTokensRequest, RevokeTokenRequest, Token, TokenScope,
        token_service_server::TokenService,
    },
};
use agenthost_server::access::NamedTokens;
use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use tonic::Request;

use crate::common::{Exit, Globals, output, parse_span, render, to_proto};

/// Make, list and revoke named tokens for the TCP listener
#[derive(clap::Args)]
#[command(disable_help_subcommand = true, subcommand_value_name = "ACTION", subcommand_help_heading = "Actions")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token, and print it this once
    Create {
        /// The log names it for each call that changes something
        name: String,
        /// What it may do
        #[arg(long)]
        scope: Scope,
        /// The only workspace that it reaches [default: all]
        // An unset variable in a script must not widen the token to every workspace.
        #[arg(short, long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
        workspace: Option<String>,
        /// How long it works, such as 30d [default: until it is revoked]
        #[arg(long, value_name = "SPAN", value_parser = parse_span)]
        expires: Option<Duration>,
    },
    /// List the tokens, without their secrets
    List,
    /// End a token, and the calls and streams that it has open
    Revoke {
        /// From `token list`
        name: String,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scope {
    /// Lists, watches and screens. It changes nothing
    Read,
    /// Also launches, prompts and answers agents of the catalog. A prompted agent can still run things
    Prompt,
    /// Everything, so also any command
    Admin,
}

/// Asks the host. With none running here, it uses the state folder itself, so that tokens can be made before `serve`.
macro_rules! call {
    ($globals:ident.$method:ident($request:expr)) => {{
        let request = $request;
        match $globals.client()?.tokens().$method(Clone::clone(&request)).await {
            Err(status) if status.found_no_host() && !$globals.is_remote() => {
                $globals.claim_state_dir();
                NamedTokens::new(&$globals.paths()?.state_dir).$method(Request::new(request)).await
            }
            outcome => outcome,
        }?
        .into_inner()
    }};
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args, globals: &Globals) -> Result<Exit> {
    match args.action {
        Action::Create { name, scope, workspace, expires } => {
            let scope = match scope {
                Scope::Read => TokenScope::Read,
                Scope::Prompt => TokenScope::Prompt,
                Scope::Admin => TokenScope::Admin,
            };
            let (workspace_id, expires_in) = (workspace.unwrap_or_default(), to_proto(expires));
            let request = CreateTokenRequest { name, scope: scope.into(), workspace_id, expires_in };
            let made = call!(globals.create_token(request));
            globals.print(&made, |made| made.secret.clone())?;
            output::note("It is shown only this once. Keep it in a file, and pass that as --token-file.");
        }
        Action::List => {
            let listed = call!(globals.list_tokens(ListTokensRequest {}));
            if listed.tokens.is_empty() && !globals.json {
                output::note("No named token. `agenthost token create` makes one.");
            }
            let header = ["NAME", "SCOPE", "WORKSPACE", "CREATED", "EXPIRES"];
            globals.print(&listed, |listed| render::table(header, listed.tokens.iter().map(row)))?;
        }
        Action::Revoke { name } => {
            globals.print(&call!(globals.revoke_token(RevokeTokenRequest { name })), |_| String::new())?;
        }
    }
    Ok(Exit::OK)
}

fn row(token: &Token) -> [String; 5] {
    let expires = match token.expires_at.and_then(|at| SystemTime::try_from(at).ok()) {
        None => "never".into(),
        Some(at) if at <= SystemTime::now() => "expired".into(),
        Some(_) => render::local_time(token.expires_at),
    };
    let scope = render::words(token.scope().as_str_name());
    [token.name.clone(), scope, token.workspace_id.clone(), render::local_time(token.created_at), expires]
}
