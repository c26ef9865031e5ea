//! Puts questions to the user, and routes their answers back.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Answer, Event, Events, Question};

/// The questions that are waiting for the user.
pub struct Asker {
    /// Whether anybody is there to answer.
    pub attended: bool,
    open: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
}

impl Asker {
    pub fn new(attended: bool) -> Self {
        Self { attended, open: Mutex::default() }
    }

    pub fn answer(&self, question: u64, answer: Answer) {
        if let Some(waiting) = self.open.lock().remove(&question) {
            let _ = waiting.send(answer);
        }
    }

    /// Returns `None` if the turn is interrupted first.
    pub async fn ask(
        &self,
        question: Question,
        events: &Events,
        cancel: &CancellationToken,
    ) -> Option<Answer> {
        let (id, (sender, answered)) = (question.id, oneshot::channel());
        self.open.lock().insert(id, sender);
        events.send(Event::Question(question));
        let answer = cancel.run_until_cancelled(answered).await;
        self.open.lock().remove(&id);
        events.send(Event::QuestionClosed { id });
        answer?.ok()
    }
}
