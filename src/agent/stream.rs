//! One request to the model, shown as it streams.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::prompt::Prefix;
use super::{Agent, TurnError};
use crate::model::{Message, Model, Part, Progress, Reply, Request};
use crate::protocol::{Event, Level};
use crate::secrets::{Secrets, StreamMask};

/// The part of a reply that has arrived.
struct Arrived {
    shown_text: String,
    text: StreamMask,
    reasoning: StreamMask,
}

impl Arrived {
    fn nothing(secrets: &Arc<Secrets>) -> Self {
        Self {
            shown_text: String::new(),
            text: StreamMask::new(secrets.clone()),
            reasoning: StreamMask::new(secrets.clone()),
        }
    }
}

impl Agent {
    /// The reply is not yet part of the conversation. If the user interrupts, the text that they saw becomes part of it.
    pub(super) async fn stream_reply(
        &mut self,
        model: &Model,
        prefix: &Prefix,
        cancel: &CancellationToken,
    ) -> Result<Reply, TurnError> {
        let request = Request {
            system: &prefix.system,
            tools: &prefix.tools,
            messages: self.conversation.messages(),
            tokens: self.conversation.tokens(),
            cache_key: Some(self.conversation.id()),
            encoded: Some(self.conversation.encoded()),
        };
        let secrets = &self.shared.secrets;
        let mut arrived = Arrived::nothing(secrets);
        let show_reasoning = |text: String| {
            if !text.is_empty() {
                self.show(Event::Reasoning { text });
            }
        };
        let mut progress = |progress: Progress| match progress {
            Progress::Text(piece) => {
                show_reasoning(arrived.reasoning.finish());
                let text = arrived.text.push(piece).into_owned();
                arrived.shown_text += &text;
                self.show(Event::Text { text });
            }
            Progress::Reasoning(piece) => show_reasoning(arrived.reasoning.push(piece).into_owned()),
            Progress::Retry(_) => {
                arrived = Arrived::nothing(secrets);
                self.show(Event::ReplyDropped);
                self.report(progress);
            }
            Progress::Cost(_) => self.report(progress),
        };
        let result = cancel.run_until_cancelled(model.reply(&request, &mut progress)).await.transpose();
        let reply = result.inspect_err(|_| self.show(Event::ReplyDropped))?;
        show_reasoning(arrived.reasoning.finish());
        let text = arrived.text.finish();
        if !text.is_empty() {
            self.show(Event::Text { text });
        }
        self.show(Event::ReplyEnd);
        let Some(mut reply) = reply else {
            // The user may go on to refer to what they saw.
            if !arrived.shown_text.trim().is_empty() {
                self.conversation.push(Message::Reply(Reply::of_text(arrived.shown_text)));
            }
            return Err(TurnError::Interrupted);
        };
        for part in &mut reply.parts {
            mask(part, secrets);
        }
        Ok(reply)
    }

    /// Reports the retries and the cost of any request, a child agent's too.
    pub(super) fn report(&self, progress: Progress) {
        match progress {
            Progress::Retry(Some(why)) => self.shared.events.notice(Level::Warning, why),
            Progress::Cost(cost) => {
                self.shared.usage.send_modify(|usage| *usage.cost.get_or_insert(0.0) += cost)
            }
            Progress::Retry(None) | Progress::Text(_) | Progress::Reasoning(_) => {}
        }
    }
}

/// A model can work a key out of output that hid it, say in base64. The key is still not saved or used.
fn mask(part: &mut Part, secrets: &Secrets) {
    let Ok(json) = serde_json::to_string(part) else { return };
    let masked = secrets.mask(&json);
    if masked != json
        && let Ok(clean) = serde_json::from_str(&masked)
    {
        *part = clean;
    }
}
