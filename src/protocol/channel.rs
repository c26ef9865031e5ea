//! The channel that carries events to a front end.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Notify, mpsc};

use super::{Event, Level};
use crate::secrets::Secrets;

/// Live output is held back while this many events wait.
const BACKLOG: usize = 64;

/// Every event is masked with `secrets` as it is sent.
pub fn event_channel(secrets: Arc<Secrets>) -> (Events, EventReceiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let waiting = Arc::new(AtomicUsize::new(0));
    let emptied = Arc::new(Notify::new());
    (
        Events { sender, waiting: waiting.clone(), emptied: emptied.clone(), secrets },
        EventReceiver { receiver, waiting, emptied },
    )
}

/// The sending end. Sending never waits.
#[derive(Clone)]
pub struct Events {
    sender: mpsc::UnboundedSender<Event>,
    secrets: Arc<Secrets>,
    waiting: Arc<AtomicUsize>,
    emptied: Arc<Notify>,
}

impl Events {
    pub fn send(&self, mut event: Event) {
        event.for_each_text(&mut |text| self.secrets.mask_in_place(text));
        match &event {
            Event::Notice { .. } | Event::CallStart(_) | Event::Idle { .. } => tracing::debug!("{event:?}"),
            Event::CallEnd(end) => tracing::debug!("call {} ended: {}", end.id, end.summary),
            _ => {}
        }
        self.waiting.fetch_add(1, Relaxed);
        // A front end that has gone needs no more events.
        let _ = self.sender.send(event);
    }

    pub fn notice(&self, level: Level, text: impl ToString) {
        self.send(Event::Notice { level, text: text.to_string() });
    }

    /// Senders of live output check this, which bounds the channel.
    pub fn is_backed_up(&self) -> bool {
        self.waiting.load(Relaxed) >= BACKLOG
    }

    /// Waits until the channel is no longer backed up, or the front end has gone.
    pub async fn caught_up(&self) {
        while self.is_backed_up() {
            tokio::select! {
                () = self.emptied.notified() => {}
                () = self.sender.closed() => return,
            }
        }
    }
}

pub struct EventReceiver {
    receiver: mpsc::UnboundedReceiver<Event>,
    waiting: Arc<AtomicUsize>,
    emptied: Arc<Notify>,
}

impl EventReceiver {
    pub async fn next(&mut self) -> Option<Event> {
        let event = self.receiver.recv().await?;
        if self.waiting.fetch_sub(1, Relaxed) == BACKLOG / 2 {
            self.emptied.notify_one();
        }
        Some(event)
    }

    pub fn is_empty(&self) -> bool {
        self.receiver.is_empty()
    }
}
