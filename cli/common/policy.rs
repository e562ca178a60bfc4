//! Arguments that let the host answer questions by rules.

use agenthost_client::v1;

#[derive(clap::Args)]
pub struct Policy {
    /// Approve calls that this rule covers, such as 'shell(git *)' or 'edit(src/**)'
    #[arg(long, value_name = "RULE")]
    allow: Vec<String>,
    /// Deny calls that this rule covers. These come first
    #[arg(long, value_name = "RULE")]
    deny: Vec<String>,
    /// What becomes of every other question [default: ask]
    #[arg(long, value_name = "WHAT")]
    otherwise: Option<Otherwise>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Otherwise {
    Ask = v1::Otherwise::Ask as isize,
    Deny = v1::Otherwise::Deny as isize,
}

impl Policy {
    /// `None` when no argument was given, so that the launch's or the definition's policy holds.
    pub fn given(self) -> Option<v1::Policy> {
        let is_given = !self.allow.is_empty() || !self.deny.is_empty() || self.otherwise.is_some();
        is_given.then(|| self.or(v1::Otherwise::Ask))
    }

    pub fn or(self, default: v1::Otherwise) -> v1::Policy {
        let Self { allow, deny, otherwise } = self;
        v1::Policy { allow, deny, otherwise: otherwise.map_or(default.into(), |given| given as i32) }
    }
}
