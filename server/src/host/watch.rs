//! A watch stream: the feed's messages, a snapshot after falling behind, and heartbeats.

use std::{sync::Arc, time::Duration};

use super::Host;
use crate::{
    bindings::{Message, Scope, Subscription},
    error::Result,
};

pub const HEARTBEAT: Duration = Duration::from_secs(15);

pub struct Watcher {
    host: Arc<Host>,
    /// Taken only on drop.
    subscription: Option<Subscription>,
}

impl Host {
    pub fn watch(self: &Arc<Self>, scope: Scope, cursor: &str) -> Result<Watcher> {
        let mut state = self.lock();
        state.check_room_for_watcher()?;
        Ok(Watcher { host: self.clone(), subscription: Some(state.bindings.subscribe(scope, cursor)) })
    }
}

impl Watcher {
    pub async fn next(&mut self) -> Option<Message> {
        let subscription = self.subscription.as_mut()?;
        loop {
            tokio::select! {
                biased;
                message = subscription.next() => match message {
                    Some(message) => return Some(message),
                    None => self.host.lock().bindings.resynchronize(subscription),
                },
                () = tokio::time::sleep(HEARTBEAT) => {
                    if let Some(heartbeat) = self.host.lock().bindings.heartbeat(subscription) {
                        return Some(heartbeat);
                    }
                }
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(subscription) = self.subscription.take() {
            self.host.lock().bindings.unsubscribe(subscription);
        }
    }
}
