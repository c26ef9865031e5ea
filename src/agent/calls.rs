//! Runs the calls of one reply, and decides whether the turn may go on.

use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;

use super::repetition::{Repetition, Verdict};
use super::window::Room;
use super::{Agent, TurnError};
use crate::model::{Message, Reply, ToolCall};
use crate::protocol::Level;
use crate::tools::{CallResult, Request};

/// Why a call was not run.
#[derive(Clone, Copy, PartialEq)]
enum Skip {
    Interrupted,
    EarlierRefusal,
    NewMessage,
    Repetition,
    MaxCalls(u64),
}

impl std::fmt::Display for Skip {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Interrupted => f.write_str("the user interrupted the turn"),
            Self::EarlierRefusal => f.write_str("the user refused an earlier call"),
            Self::NewMessage => f.write_str("the user has sent a message"),
            Self::Repetition => f.write_str("the calls before it were repeating without progress"),
            Self::MaxCalls(limit) => write!(f, "the turn has made the {limit} calls that max-calls allows"),
        }
    }
}

impl Agent {
    /// Gives every call of `reply` exactly one result, in order, though some may run side by side. An error means that the turn must end.
    pub(super) async fn run_calls(
        &mut self,
        reply: &Reply,
        mut room: Room,
        repetition: &mut Repetition,
        cancel: &CancellationToken,
    ) -> Result<(), TurnError> {
        let calls: Vec<_> = reply.calls().collect();
        let mut rest = &calls[..];
        let mut skip = None;
        let mut actions = Vec::new();
        while !rest.is_empty() {
            let described =
                rest.iter().map(|call| (call.name.as_str(), call.arguments.as_ref())).collect::<Vec<_>>();
            let size =
                if skip.is_some() { rest.len() } else { self.tools.batch_size(&described, cancel).await };
            let batch;
            (batch, rest) = rest.split_at(size);
            let mut skips = Vec::new();
            for _ in batch {
                skip = skip.or_else(|| self.reason_to_skip(cancel));
                skips.push(skip);
            }
            let share = room.bytes() / size;
            let started = batch.iter().zip(&skips).filter(|(_, skip)| skip.is_none());
            let mut results = join_all(
                started.map(|(call, _)| self.run_call(call, share, size > 1, cancel)).collect::<Vec<_>>(),
            )
            .await
            .into_iter();
            // The calls that were started come first.
            for (call, own_skip) in batch.iter().zip(skips) {
                let mut message = match results.next() {
                    None => self.skipped(call, own_skip.unwrap_or(Skip::Interrupted)),
                    Some(result) => {
                        repetition.record(call, &result.finding);
                        skip = skip.or(result.is_refused.then_some(Skip::EarlierRefusal));
                        skip = skip.or(repetition.is_past_limit().then_some(Skip::Repetition));
                        actions.push(result.shown.action.clone());
                        Message::Result {
                            call: call.id.clone(),
                            text: result.text(),
                            images: result.images(),
                            error: result.is_error,
                            shown: Some(result.shown),
                        }
                    }
                };
                room.fit(&mut message);
                self.conversation.push(message);
            }
        }
        if cancel.is_cancelled() {
            return Err(TurnError::Interrupted);
        }
        self.enter_folders(&actions).await;
        if let Some(Skip::MaxCalls(limit)) = skip {
            return Err(TurnError::MaxCalls(limit));
        }
        match repetition.verdict() {
            Verdict::Progressing => {}
            Verdict::Warn(cycle) => {
                self.notify(Level::Warning, format!("The model has made {cycle}. It has been told to stop."));
                self.conversation.push(Message::note(format!(
                    "You have made {cycle}. Do something different, or tell the user what is in the way. \
                     To wait for a job, use check_async_tasks wait. If you repeat this, the turn will be stopped."
                )));
            }
            Verdict::Stop(cycle) => return Err(TurnError::Repetition(cycle.to_string())),
        }
        Ok(())
    }

    async fn run_call(
        &self,
        call: &ToolCall,
        room: usize,
        is_in_batch: bool,
        cancel: &CancellationToken,
    ) -> CallResult {
        let hurry = CancellationToken::new();
        let request = Request {
            id: self.tools.next_call_id(),
            tool: &call.name,
            arguments: call.arguments.as_ref(),
            room,
            hurry: hurry.clone(),
            is_in_batch,
        };
        let mut steering = self.steering.subscribe();
        let hurrying = async {
            let _ = steering.wait_for(|messages| !messages.is_empty()).await;
            hurry.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            result = self.tools.run(request, cancel) => result,
            never = hurrying => never,
        }
    }

    /// If there is no reason, the call is counted towards `max-calls`.
    fn reason_to_skip(&self, cancel: &CancellationToken) -> Option<Skip> {
        if cancel.is_cancelled() {
            Some(Skip::Interrupted)
        } else if !self.steering.borrow().is_empty() {
            Some(Skip::NewMessage)
        } else {
            let made = self.shared.calls_in_turn.fetch_add(1, Relaxed);
            let limit = self.shared.settings.get().max_calls?.get();
            (made >= limit).then_some(Skip::MaxCalls(limit))
        }
    }

    fn skipped(&self, call: &ToolCall, reason: Skip) -> Message {
        // The other reasons are reported once, for the whole turn.
        if matches!(reason, Skip::EarlierRefusal | Skip::NewMessage) {
            self.notify(Level::Info, format!("A call of {} was skipped: {reason}.", call.name));
        }
        Message::failure(call.id.clone(), format!("Not run: {reason}."))
    }
}
