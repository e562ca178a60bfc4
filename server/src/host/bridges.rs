//! Serves the call of a terminal's bridge: its events come in order, and the driver's orders go out.

use std::sync::Arc;

use agenthost_core::{Error, Result, TerminalId};
use agenthost_proto::v1::ReportEventRequest;
use agenthost_sys::process;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use tokio::sync::{mpsc, watch};

use super::Host;
use super::life::Opened;
use crate::drivers::StateAccess;
use crate::drivers::bridge::messages::{Event, Order};
use crate::drivers::bridge::{Contact, Link};
use crate::hooks::Caller;
use crate::liveness;

const WAITING_ORDERS: usize = 16;

impl Host {
    /// `hello` is the call's first event.
    pub async fn admit_bridge(
        &self,
        hello: ReportEventRequest,
        caller: Caller,
        events: BoxStream<'static, ReportEventRequest>,
    ) -> Result<mpsc::Receiver<Order>> {
        if !serde_json::from_str(&hello.payload).is_ok_and(|event: Event| event.is_known_hello()) {
            return Err(Error::invalid("This is no bridge's greeting, or that of a newer one. Upgrade the host."));
        }
        let id = TerminalId::new(&hello.terminal_id)?;
        let opened = self.opened(&id).await?;
        // The bridge is the terminal's first process, or that one's child. What its agent runs must not stand in.
        let is_bridge = |pid: i32| {
            let found = process::inspect(pid).ok().flatten();
            found.is_some_and(|it| it.session == liveness::identity(opened.root).pid)
        };
        let link = opened.driver.link().filter(|_| caller.local_pid().is_some_and(is_bridge));
        let link =
            link.ok_or_else(|| Error::invalid("Only the bridge that the host started there may make this call."))?;
        let (host, (orders, to_bridge)) = (self.shared(), mpsc::channel(WAITING_ORDERS));
        self.spawn(async move {
            let (heard, unsaved) = watch::channel(host.read(|state| state.bindings().heard_until(&id)));
            let call = BridgeCall { host: &host, opened: &opened, link: &link, caller, orders: &orders };
            let work = future::select(Box::pin(call.hear(events, heard)), Box::pin(call.confirm(unsaved)));
            host.wait(None, work).await.ok();
            link.lose(&orders);
        });
        Ok(to_bridge)
    }
}

struct BridgeCall<'a> {
    host: &'a Arc<Host>,
    opened: &'a Opened,
    link: &'a Link,
    caller: Caller,
    orders: &'a mpsc::Sender<Order>,
}

impl BridgeCall<'_> {
    async fn hear(&self, mut events: BoxStream<'static, ReportEventRequest>, heard: watch::Sender<u64>) {
        let mut contact = None;
        while let Some(request) = events.next().await {
            let (at, event) = (request.monotonic_nanos, serde_json::from_str(&request.payload).ok());
            match &event {
                Some(Event::Status { standing, .. }) if standing.is_restarting => {
                    contact = None;
                    self.link.lose(self.orders);
                    continue;
                }
                Some(Event::Status { last_step, standing }) => {
                    let known = Contact { orders: self.orders.clone(), last_step: *last_step, standing: *standing };
                    self.link.set(contact.insert(known).clone());
                    // What kept the agent awake may have ended.
                    self.opened.driver.wake(None);
                    continue;
                }
                Some(Event::Unfit { ask, why }) => {
                    self.link.give_receipt(*ask, Err(why.clone())).await;
                    continue;
                }
                Some(Event::Answered { ask, by_host: true, .. }) => self.link.give_receipt(*ask, Ok(())).await,
                _ => {}
            }
            // Explain tells of one that is refused.
            self.host.report_event(request, self.caller).await.ok();
            let Some(step) = event.filter(Event::is_step) else { continue };
            if let Some(contact) = &mut contact {
                contact.last_step = at;
                self.link.set(contact.clone());
            }
            // A write for the start of a short turn would only hold up the one for its end.
            if !matches!(step, Event::Started { .. }) {
                heard.send_replace(at);
            }
        }
    }

    /// Tells the bridge what it need not send again.
    async fn confirm(&self, mut heard: watch::Receiver<u64>) {
        let mut until = *heard.borrow_and_update();
        while self.orders.send(Order::Saved { until }).await.is_ok() && heard.changed().await.is_ok() {
            let latest = *heard.borrow_and_update();
            if self.host.saved().await {
                until = latest;
            }
        }
    }
}
