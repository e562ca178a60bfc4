//! Lists open questions, and takes an answer to its agent: by the hook that waits for it, or else by keys.

use std::time::Duration;

use agenthost_core::{
    Decision, Error, OpenQuestion, OptionKind, QuestionStep, Response, Result, Route, Source, TerminalId, WorkspaceId,
};
use futures_util::FutureExt;

use super::Host;
use super::attention::Interest;
use super::life::Opened;
use super::saving::Urgency;
use crate::drivers::StateAccess;
use crate::time::within;

/// Between looks for a hook that is on its way back after a restart.
const RETURN_INTERVAL: Duration = Duration::from_millis(20);
/// A disk that hangs must not hide a question.
const SAVE_PATIENCE: Duration = Duration::from_secs(1);

/// Who answers, as Explain tells it.
#[derive(Clone, Copy)]
pub(super) enum Answerer<'a> {
    Caller,
    /// With the rule that decided.
    Policy(&'a str),
}

impl Host {
    /// Oldest first. A caller that `is_passive` will not answer, so no question is held for it.
    pub async fn questions(
        &self,
        workspace: Option<WorkspaceId>,
        terminal: Option<TerminalId>,
        is_passive: bool,
    ) -> Result<Vec<OpenQuestion>> {
        let questions = self.update(|state, handles| {
            let mut note = |interest| {
                if !is_passive {
                    handles.attention.note(interest);
                }
            };
            let Some(id) = terminal else {
                let questions = state.questions_in(workspace.as_ref());
                note(workspace.map_or(Interest::Everywhere, Interest::Workspace));
                return Ok(questions);
            };
            let (spec, _) = state.terminal(&id)?;
            let is_in = workspace.is_none_or(|workspace| workspace == spec.workspace);
            let questions = state.questions_of(&id).filter(|_| is_in).collect();
            note(Interest::Terminal(id));
            Result::Ok(questions)
        })?;
        if !questions.is_empty() {
            self.save_questions().await;
        }
        Ok(questions)
    }

    /// Comes before a question is told, so that the next host knows it by the same id, and at once.
    pub(super) async fn save_questions(&self) {
        within(Some(SAVE_PATIENCE), self.saved()).await;
    }

    /// Returns when the agent has the answer and the question is closed.
    pub async fn respond(&self, id: &TerminalId, question_id: &str, response: Response) -> Result<()> {
        if response.bytes() > self.limits.prompt_bytes {
            return Err(Error::limit("The answer is too long.", "prompt_bytes", self.limits.prompt_bytes));
        }
        self.read(|state| state.shown_question(id, question_id))?;
        self.answer(id, question_id, response, Answerer::Caller).await?;
        self.saved().await;
        Ok(())
    }

    pub(super) async fn answer(
        &self,
        id: &TerminalId,
        question_id: &str,
        response: Response,
        by: Answerer<'_>,
    ) -> Result<()> {
        loop {
            let open = self.read(|state| state.question(id, question_id)).ok_or_else(Error::stale_question)?;
            let (question, content) = (&open.question, &open.question.content);
            // Keys may have no way to give a policy's reason, and its no must hold all the same.
            let is_bare =
                matches!((by, &response), (Answerer::Policy(_), Response::Deny(_))) && !question.offer().takes_reason;
            let response = if is_bare { Response::Deny(None) } else { response.clone() };
            let opened = if question.route == Route::Keys { Some(self.opened(id).await?) } else { None };
            let decision = content.decide(question.offer(), response)?;
            let rule = if let Answerer::Policy(why) = by { Some(why) } else { None };
            let answering = self.history.answering(&open, &decision, rule);
            let is_given = match opened {
                Some(Opened { terminal, driver, .. }) => {
                    let means = if open.binding.brief().acp { "its bridge" } else { "keys" };
                    let close = async { self.close_question(&open, step_after(&decision), &decision, by, means) };
                    terminal
                        .watched_by(driver.answer(question_id, decision.clone(), close.boxed()))
                        .await
                        .map(|()| true)?
                }
                None => self.answer_by_hook(&open, &decision, by).await?,
            };
            if is_given {
                answering.given();
                return Ok(());
            }
            drop(answering);
            self.wait(Some(RETURN_INTERVAL), std::future::pending::<()>()).await?;
        }
    }

    pub(super) fn close_question(
        &self,
        open: &OpenQuestion,
        step: QuestionStep,
        decision: &Decision,
        by: Answerer,
        means: &str,
    ) {
        let (source, how) = match by {
            Answerer::Caller => (Source::Caller, format!("{}, through {means}", decision.describe())),
            Answerer::Policy(why) => (Source::Policy, format!("{}, through {means}: {why}", decision.describe())),
        };
        self.update(|state, handles| {
            state.move_question(open, step, source, how);
            // On an older picture of the screen, the next host would find the dialog again.
            handles.screens.insert(open.binding.terminal.clone(), Urgency::WithNextWrite);
        });
    }
}

pub(super) fn step_after(decision: &Decision) -> QuestionStep {
    match decision {
        Decision::Choose(choice) if choice.kind != OptionKind::Other => QuestionStep::Allowed,
        _ => QuestionStep::Closed,
    }
}
