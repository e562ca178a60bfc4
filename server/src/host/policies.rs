//! Lets a terminal's policy decide a question before any reader sees it.

use std::path::Path;
use std::sync::Arc;

use agenthost_core::{
    Call, Deed, OpenQuestion, Otherwise, Place, Policy, QuestionKind, QuestionStep, Response, Ruling, Source,
};
use agenthost_sys::paths::real_path;

use super::Host;
use super::questions::Answerer;
use crate::drivers::StateAccess;
use crate::folders;

impl Host {
    pub(super) async fn consult_policy(&self, open: OpenQuestion) {
        let id = &open.binding.terminal;
        let case = self.read(|state| Some((state.policy_of(id)?.clone(), state.terminal(id).ok()?.0.cwd.clone())));
        let ruling = match case {
            Some((policy, folder)) => self.rule_on(&open, policy, folder).await,
            None => Ruling::Ask("the policy ended with its turn".into()),
        };
        let (response, why) = match &ruling {
            Ruling::Allow(why) => (Response::Approve, why),
            Ruling::Deny(why) => (Response::Deny(Some(format!("The caller's policy denied this: {why}."))), why),
            Ruling::Ask(why) => return self.show_question(&open, why),
        };
        if let Err(error) = self.answer(id, &open.id, response, Answerer::Policy(why)).await {
            self.show_question(&open, &format!("{why}, but the answer did not reach the agent: {error}"));
        }
    }

    fn show_question(&self, open: &OpenQuestion, why: &str) {
        let how = format!("left to a caller or a person: {why}");
        self.change(|state| state.move_question(open, QuestionStep::Show, Source::Policy, how));
        self.nudge_hook(open);
    }

    async fn rule_on(&self, open: &OpenQuestion, policy: Arc<Policy>, folder: Arc<str>) -> Ruling {
        let (content, otherwise) = (open.question.content.clone(), policy.text().otherwise);
        let undecided = |why: &str| match otherwise {
            Otherwise::Ask => Ruling::Ask(why.into()),
            Otherwise::Deny => Ruling::Deny(format!("{why}, and `otherwise` is deny")),
        };
        if content.call.tool.is_empty() {
            // It may be a menu that a person has opened.
            let why = "the agent did not say which call it asks about";
            let is_callers = open.is_prompted || content.kind != QuestionKind::Screen;
            return if is_callers { undecided(why) } else { Ruling::Ask(why.into()) };
        }
        let (home, place) = (self.environment.home(), folder.clone());
        let judge = move |call: &Call| {
            policy.judge(call, &Place { folder: &place, home: &home.to_string_lossy(), resolve: &real_path })
        };
        let ruling = match content.call.deed {
            Deed::Read | Deed::Edit => {
                let call = content.call.clone();
                let ruling = folders::look(Path::new(&*folder), None, move || judge(&call)).await;
                ruling.unwrap_or_else(|_| undecided("its paths could not be resolved in time"))
            }
            Deed::Shell | Deed::Fetch | Deed::Other => judge(&content.call),
        };
        match ruling {
            Ruling::Allow(_) if content.kind == QuestionKind::Form => undecided("no rule can fill in a form"),
            ruling => ruling,
        }
    }
}
