//! The call that a terminal's bridge has open, as the driver and whoever serves the call share it.

use tokio::sync::{mpsc, oneshot, watch};

use super::messages::{Order, Standing};

/// The answerer holds this until it has closed the question, and no later event is heard before.
type Receipt = Result<oneshot::Sender<()>, String>;

#[derive(Default)]
pub struct Link {
    pub(super) contact: watch::Sender<Option<Contact>>,
    awaited: parking_lot::Mutex<Option<(u64, oneshot::Sender<Receipt>)>>,
}

/// A bridge that has told all that the host had missed.
#[derive(Clone)]
pub struct Contact {
    pub orders: mpsc::Sender<Order>,
    /// The time of its latest step that has been heard.
    pub last_step: u64,
    pub standing: Standing,
}

impl Link {
    pub fn set(&self, contact: Contact) {
        self.contact.send_replace(Some(contact));
    }

    pub fn has_work(&self) -> bool {
        self.contact.borrow().as_ref().is_some_and(|contact| contact.standing.has_work)
    }

    /// The call of these `orders` has ended. A later one may have taken its place.
    pub fn lose(&self, orders: &mpsc::Sender<Order>) {
        self.contact.send_modify(|contact| drop(contact.take_if(|it| it.orders.same_channel(orders))));
    }

    pub(super) fn expect_receipt(&self, ask: u64) -> oneshot::Receiver<Receipt> {
        let (sender, receipt) = oneshot::channel();
        *self.awaited.lock() = Some((ask, sender));
        receipt
    }

    /// Says whether the agent has the host's answer, and returns when the answerer has acted on that.
    pub async fn give_receipt(&self, ask: u64, outcome: Result<(), String>) {
        let Some((_, sender)) = self.awaited.lock().take_if(|(awaited, _)| *awaited == ask) else { return };
        let (hold, released) = oneshot::channel();
        sender.send(outcome.map(|()| hold)).ok();
        released.await.ok();
    }
}
