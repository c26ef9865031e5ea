//! Puts questions to the user, and routes their answers back.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Action, Answer, Call, CallId, Event, Events, Question};

/// The questions that are waiting for the user.
pub struct Asker {
    attended: AtomicBool,
    open: Mutex<Open>,
    last_id: AtomicU64,
    refusals: AtomicU64,
}

#[derive(Default)]
struct Open {
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    /// When the user was last given something to answer, having had nothing.
    since: Option<Instant>,
    /// How long questions were open before that.
    earlier: Duration,
}

/// Closes a question when it has been answered, or when whoever asked has stopped waiting.
struct Closer<'a> {
    id: u64,
    asker: &'a Asker,
    events: &'a Events,
}

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        let open = &mut *self.asker.open.lock();
        open.waiting.remove(&self.id);
        open.earlier +=
            open.since.take_if(|_| open.waiting.is_empty()).map_or(Duration::ZERO, |since| since.elapsed());
        self.events.send(Event::QuestionClosed { id: self.id });
    }
}

impl Asker {
    pub fn new(attended: bool) -> Self {
        Self { attended: attended.into(), open: Mutex::default(), last_id: 0.into(), refusals: 0.into() }
    }

    /// Whether anybody is there to answer.
    pub fn is_attended(&self) -> bool {
        self.attended.load(Relaxed)
    }

    /// An MCP client says only with its calls whether it can ask its user.
    pub fn set_attended(&self, attended: bool) {
        self.attended.store(attended, Relaxed);
    }

    /// An ID that no other call or question of this runtime has.
    pub fn next_id(&self) -> CallId {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    /// A question that is not about one call, and so far offers only yes and no.
    pub fn question(&self, action: Action, reason: &str) -> Question {
        let call = Call { id: self.next_id(), agent: None, by_user: false, action };
        Question {
            id: call.id,
            call,
            manner: Vec::new(),
            reasons: vec![reason.to_owned()],
            for_run: None,
            always: None,
            is_editable: false,
            stands_alone: true,
        }
    }

    pub fn answer(&self, question: u64, answer: Answer) {
        if let Some(waiting) = self.open.lock().waiting.remove(&question) {
            let _ = waiting.send(answer);
        }
    }

    /// Dropping the future takes the question back.
    pub async fn ask(&self, question: Question, events: &Events) -> Option<Answer> {
        let (sender, answered) = oneshot::channel();
        let _closer = Closer { id: question.id, asker: self, events };
        {
            let mut open = self.open.lock();
            open.waiting.insert(question.id, sender);
            open.since.get_or_insert_with(Instant::now);
        }
        events.send(Event::Question(question));
        answered.await.ok()
    }

    /// How long questions have been open in all. A command's timeout does not count that time.
    pub fn time_asking(&self) -> Duration {
        let open = self.open.lock();
        open.earlier + open.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Records that something was refused because nobody could be asked.
    pub fn count_refusal(&self) {
        self.refusals.fetch_add(1, Relaxed);
    }

    pub fn take_refusals(&self) -> u64 {
        self.refusals.swap(0, Relaxed)
    }
}
