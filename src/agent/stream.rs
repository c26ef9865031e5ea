//! One request to the model, shown as it streams.

use tokio_util::sync::CancellationToken;

use super::{Agent, TurnError, instructions, prompt};
use crate::model::{Message, Model, Part, Progress, Reply, Request};
use crate::protocol::{Event, Level, elapsed};

impl Agent {
    pub(super) async fn stream_reply(
        &mut self,
        model: &Model,
        cancel: &CancellationToken,
    ) -> Result<Reply, TurnError> {
        let instructions = match &mut self.instructions {
            Some(instructions) => instructions,
            none => none.insert(
                cancel
                    .run_until_cancelled(instructions::load(&self.tools))
                    .await
                    .ok_or(TurnError::Interrupted)?,
            ),
        };
        cancel.run_until_cancelled(self.tools.services.mcp.settled()).await;
        let shell = self.tools.backend.shell()?;
        let (system, tools) = (prompt::system(&self.tools, &shell, instructions), self.tools.specs(&shell));
        let request = Request { system: &system, tools: &tools, messages: self.conversation.messages() };

        let secrets = self.tools.services.secrets.clone();
        let (mut said, mut held_text, mut held_reasoning) = (String::new(), String::new(), String::new());
        let mut progress = |progress: Progress| match progress {
            Progress::Text(piece) => {
                if !held_reasoning.is_empty() {
                    self.show(Event::Reasoning { text: std::mem::take(&mut held_reasoning) });
                }
                let text = secrets.mask_piece(&mut held_text, piece);
                said += &text;
                self.show(Event::Text { text });
            }
            Progress::Reasoning(piece) => {
                self.show(Event::Reasoning { text: secrets.mask_piece(&mut held_reasoning, piece) })
            }
            Progress::Retry { .. } => {
                (said, held_text, held_reasoning) = Default::default();
                self.show(Event::ReplyDropped);
                self.show_retry(progress);
            }
        };
        let result = cancel.run_until_cancelled(model.reply(&request, &mut progress)).await;
        if !held_reasoning.is_empty() {
            self.show(Event::Reasoning { text: held_reasoning });
        }
        if !held_text.is_empty() {
            self.show(Event::Text { text: held_text });
        }
        self.show(Event::ReplyEnd);
        let Some(result) = result else {
            // The user may go on to refer to what they saw.
            if !said.trim().is_empty() {
                self.conversation.push(Message::Reply(Reply::of_text(said)));
            }
            return Err(TurnError::Interrupted);
        };
        let mut reply = result?;
        self.count(model, &reply, true);
        if !secrets.is_empty() {
            reply.parts.iter_mut().for_each(|part| mask(part, &secrets));
        }
        Ok(reply)
    }

    pub(super) fn show_retry(&self, progress: Progress) {
        if let Progress::Retry { error, wait, attempt, of } = progress {
            let services = &self.tools.services;
            services.events.notice(
                Level::Warning,
                services
                    .secrets
                    .mask(format!("{error}. Trying again in {} ({attempt} of {of}).", elapsed(wait))),
            );
        }
    }

    pub(super) fn count(&self, model: &Model, reply: &Reply, is_context: bool) {
        self.usage.send_modify(|usage| {
            usage.cost = reply.tokens.cost.map(|cost| cost + usage.cost.unwrap_or(0.0)).or(usage.cost);
            if is_context && self.tools.child_label().is_none() {
                let reported = reply.tokens.input + reply.tokens.output;
                usage.context_tokens = if reported > 0 { reported } else { self.conversation.tokens() };
                usage.context_window = model.context_window;
            }
        });
    }
}

/// A model can work a key out of output that hid it, say in base64. It is still not saved.
fn mask(part: &mut Part, secrets: &crate::output::Secrets) {
    let Ok(json) = serde_json::to_string(part) else { return };
    let masked = secrets.mask(&json);
    if masked != json
        && let Ok(clean) = serde_json::from_str(&masked)
    {
        *part = clean;
    }
}
