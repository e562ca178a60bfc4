//! Drives an agent that speaks the Agent Client Protocol, by messages to the bridge in its terminal.
//!
//! `cli/bridge/` is the other side. Nothing is read from the screen, and no key is pressed.

mod link;
mod meaning;
pub mod messages;

use std::sync::Arc;
use std::time::Duration;

use agenthost_core::{
    self as core, AgentEffect, Decision, Error, LaneView, LaunchSpec, Obstacle, Reason, Result, Sleep, TerminalSpec,
};
use agenthost_sys::clock;
use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

pub use self::link::{Contact, Link};
pub use self::meaning::hook;
use self::messages::{Answer, Order};
use super::{Driver, LaunchFailure, StateAccess};
use crate::terminal::{BoxNews, Terminal};
use crate::time::within;

/// How long a bridge gets to come back to a new host.
const RETURN_TIME: Duration = Duration::from_secs(5);
const ANSWER_LIFE: Duration = Duration::from_secs(4);
const RECEIPT_PATIENCE: Duration = Duration::from_secs(6);
/// Nothing tells of a disk that takes writes again.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);
const OUT_OF_REACH: &str = "The agent's bridge does not respond. It may be stopped: look with `agenthost explain`.";

pub struct BridgeDriver<H> {
    host: Arc<H>,
    spec: Arc<TerminalSpec>,
    terminal: Arc<Terminal>,
    link: Arc<Link>,
    /// One answer is on its way at a time.
    answering: Mutex<()>,
}

impl<H: StateAccess> BridgeDriver<H> {
    pub fn new(host: Arc<H>, spec: Arc<TerminalSpec>, terminal: Arc<Terminal>) -> Self {
        Self { host, spec, terminal, link: Arc::default(), answering: Mutex::default() }
    }

    fn lane(&self) -> Option<LaneView> {
        self.host.read(|state| state.lane(&self.spec.id))
    }

    fn obey(&self, order: core::Order) {
        self.host.change(|state| state.obey(&self.spec.id, order));
    }

    async fn contact(&self) -> Option<Contact> {
        let mut contact = self.link.contact.subscribe();
        within(Some(RETURN_TIME), contact.wait_for(Option::is_some)).await?.ok()?.clone()
    }

    fn hindrance(&self, lane: &LaneView, has_contact: bool) -> Option<Obstacle> {
        let waking = (!lane.bound.sleep.is_awake()).then_some(Obstacle::Waking);
        let unsaved = (!self.host.can_save()).then_some(Obstacle::CannotSave);
        let unreached = (!has_contact).then_some(Obstacle::NoBridge);
        waking.or(Obstacle::of(lane.bound.binding.state)).or(lane.hold).or(unsaved).or(unreached)
    }

    /// Takes the first prompt from the queue, or tells why it waits. Returns when to try again unasked.
    async fn take_next(&self, lane: LaneView, has_contact: bool) -> Option<Duration> {
        if let Some(obstacle) = self.hindrance(&lane, has_contact) {
            self.obey(core::Order::Explain(obstacle));
            return (obstacle == Obstacle::CannotSave).then_some(SAVE_INTERVAL);
        }
        self.obey(core::Order::Activate(lane.bound.binding, None));
        if !self.host.saved().await {
            self.obey(core::Order::Deactivate);
        }
        None
    }
}

/// What the bridge must hear for the active prompt's sake. A repeat does no harm, so a crash leaves no doubt.
fn due_order(lane: &LaneView, after: u64) -> Option<Order> {
    let active = lane.active.as_ref()?;
    if active.is_on_its_way() {
        let prompt = &active.pending.prompt;
        return Some(Order::Prompt { after, text: prompt.text.clone(), is_command: prompt.as_command });
    }
    (active.cancelled && active.is_running()).then_some(Order::Interrupt { after })
}

#[async_trait::async_trait]
impl<H: StateAccess> Driver for BridgeDriver<H> {
    async fn run(&self) {
        let (mut changes, mut sent) = (self.link.contact.subscribe(), None::<(Contact, Order)>);
        loop {
            // In this order, so that the lane is never behind `last_step`.
            let contact = changes.borrow_and_update().clone();
            let mut pause = None;
            match (self.lane(), contact) {
                (Some(lane), contact) if lane.active.is_none() && lane.has_queue => {
                    pause = self.take_next(lane, contact.is_some()).await;
                }
                (Some(lane), Some(contact)) => match due_order(&lane, contact.last_step) {
                    Some(order) => {
                        let is_sent =
                            |(to, last): &(Contact, _)| to.orders.same_channel(&contact.orders) && *last == order;
                        if !sent.as_ref().is_some_and(is_sent) {
                            contact.orders.send(order.clone()).await.ok();
                            sent = Some((contact, order));
                        }
                    }
                    None => sent = None,
                },
                _ => sent = None,
            }
            within(pause, changes.changed()).await;
        }
    }

    async fn await_ready(&self, launch: &LaunchSpec) -> Result<(), LaunchFailure> {
        let mut changes = self.link.contact.subscribe();
        let is_ready = |state: &mut core::State| {
            // A waking agent has kept its binding, and has yet to say that it has its conversation again.
            state.bindings().bound(&self.spec.id).is_some_and(|bound| bound.sleep != Sleep::Waking)
                && state.launch_is_ready(&self.spec, None, true)
        };
        let ready = async {
            while !self.host.change(is_ready) {
                changes.changed().await.ok();
            }
        };
        within(Some(launch.timeout), ready).await.ok_or(LaunchFailure::Timeout)
    }

    async fn answer(&self, question_id: &str, decision: Decision, close: BoxFuture<'_, ()>) -> Result<()> {
        let out_of_reach = || Reason::CannotRespond.because(OUT_OF_REACH);
        let (_alone, contact) = (self.answering.lock().await, self.contact().await.ok_or_else(out_of_reach)?);
        let ask = || self.host.read(|state| state.question(&self.spec.id, question_id)?.question.tool);
        let (mut changes, number) = (self.link.contact.subscribe(), ask().ok_or_else(Error::stale_question)?);
        let answer = match decision {
            Decision::Choose(choice) => Answer::Choose(choice.id),
            Decision::Deny(reason) => Answer::Deny(reason),
            Decision::Words(words) => Answer::Deny(Some(words)),
            Decision::Fill(values) => Answer::Fill(values),
        };
        let (receipt, expires) =
            (self.link.expect_receipt(number), clock::monotonic_nanos() + ANSWER_LIFE.as_nanos() as u64);
        contact.orders.try_send(Order::Answer { ask: number, answer, expires }).map_err(|_| out_of_reach())?;
        let closed = async {
            while ask().is_some() {
                changes.changed().await.ok();
            }
        };
        let _hold = tokio::select! {
            biased;
            Ok(receipt) = receipt => receipt.map_err(Error::invalid)?,
            () = closed => return Err(Error::stale_question()),
            () = agenthost_sys::slow::awake_for(RECEIPT_PATIENCE) => return Err(out_of_reach()),
        };
        close.await;
        Ok(())
    }

    async fn answer_beside_person(&self, _: &str, _: BoxFuture<'_, bool>, _: BoxFuture<'_, ()>) -> Result<bool> {
        Err(Reason::CannotRespond.because("No hook waits for the answer of an agent that runs over ACP."))
    }

    async fn interrupt(&self) -> Result<()> {
        if self.lane().is_none_or(|lane| !lane.bound.sleep.is_awake()) {
            return Ok(());
        }
        let out_of_reach = || Reason::NotInterrupted.because(OUT_OF_REACH);
        let Contact { orders, last_step, .. } = self.contact().await.ok_or_else(out_of_reach)?;
        self.obey(core::Order::MarkCancelled);
        orders.try_send(Order::Interrupt { after: last_step }).map_err(|_| out_of_reach())
    }

    fn obstacle(&self, thorough: bool) -> Option<Obstacle> {
        let has_draft = self.link.contact.borrow().as_ref().map(|contact| contact.standing.has_draft);
        let lane = self.lane().filter(|_| thorough)?;
        self.hindrance(&lane, has_draft.is_some()).or((has_draft == Some(true)).then_some(Obstacle::Draft))
    }

    fn link(&self) -> Option<Arc<Link>> {
        Some(self.link.clone())
    }

    fn wake(&self, _: Option<&LaneView>) {
        self.link.contact.send_modify(|_| {});
        // The bridge itself tells of a draft. This also wakes whoever watches the terminal's timeouts.
        self.terminal.tell(BoxNews::Submitted);
    }

    fn hear(&self, _: &AgentEffect) {}

    fn take_back_prompt(&self) {}
}
