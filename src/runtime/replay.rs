//! Switches to a new or saved conversation, and shows its past again.

use std::sync::Arc;

use super::State;
use crate::agent::{Agent, Conversation};
use crate::history::{HistoryError, Journal, Opened};
use crate::model::{Message, Part, Reply};
use crate::protocol::Shown;
use crate::protocol::{Call, CallEnd, Event, Level};

const RESUMED: &str = "This conversation has been resumed. The shell choice and jobs from before were not restored: \
    the execution context names the current shell, and earlier job IDs and log files are gone.";

pub fn begin(state: &State, agent: &mut Agent) {
    begin_with(state, agent, state.history.start());
}

pub fn begin_with(state: &State, agent: &mut Agent, journal: Journal) {
    state.events.send(Event::Conversation { id: journal.id.clone() });
    agent.switch_to(Conversation::new(
        state.events.clone(),
        state.secrets.clone(),
        Some(journal),
        Vec::new(),
    ));
}

/// Opens the saved conversation `id`, or the latest one. A long one takes a while, so that happens on another thread.
pub async fn resume(
    state: &Arc<State>,
    agent: &mut Agent,
    id: Option<String>,
    shows_past: bool,
) -> Result<(), HistoryError> {
    let state = state.clone();
    let loading = tokio::task::spawn_blocking(move || {
        let Opened { journal, messages, warnings } = match id {
            Some(id) => state.history.open(&id)?,
            None => state.history.open_latest()?,
        };
        state.events.send(Event::Conversation { id: journal.id.clone() });
        if shows_past {
            for message in &messages {
                show(&state, message);
            }
        }
        for warning in warnings {
            state.say(Level::Warning, warning);
        }
        Ok(Conversation::new(state.events.clone(), state.secrets.clone(), Some(journal), messages))
    });
    agent.switch_to(loading.await.expect("a panic ends the process, and the task is never aborted")?);
    // Saved only with the next message, so that looking at a conversation does not change it.
    agent.conversation.push_later(Message::note(RESUMED));
    Ok(())
}

/// Shows and continues `journal`'s conversation, which has been rewound to `messages`.
pub fn rewind(state: &State, journal: Journal, messages: Vec<Message>) -> Conversation {
    state.events.send(Event::Conversation { id: journal.id.clone() });
    for message in &messages {
        show(state, message);
    }
    Conversation::new(state.events.clone(), state.secrets.clone(), Some(journal), messages)
}

fn show(state: &State, message: &Message) {
    let events = &state.events;
    match message {
        Message::User { text, .. } => events.send(Event::User { text: text.clone() }),
        Message::Reply(Reply { refused: true, cut_short, .. }) => events.notice(
            Level::Warning,
            format!("The model refused: {}", cut_short.as_deref().unwrap_or_default()),
        ),
        Message::Reply(reply) => {
            for part in &reply.parts {
                match part {
                    Part::Text { text, .. } => events.send(Event::Text { text: text.clone() }),
                    Part::Reasoning { text, .. } => events.send(Event::Reasoning { text: text.clone() }),
                    Part::Call(_) | Part::Other { .. } => {}
                }
            }
            events.send(Event::ReplyEnd);
        }
        Message::Result { text, shown: Some(shown), .. } | Message::Note { text, shown: Some(shown) } => {
            let Shown { action, ok, summary, millis, output_bytes } = shown.clone();
            let id = state.tools.next_call_id();
            let output = text[..text.floor_char_boundary(output_bytes)].to_owned();
            let is_error = matches!(message, Message::Result { error: true, .. });
            events.send(Event::CallStart(Call {
                id,
                agent: None,
                by_user: matches!(message, Message::Note { .. }),
                action,
            }));
            events.send(Event::CallEnd(CallEnd {
                id,
                ok,
                summary,
                millis,
                output,
                is_error,
                ..CallEnd::default()
            }));
        }
        Message::Result { text, .. } => events.notice(Level::Warning, text),
        Message::Summary { .. } => events.notice(Level::Info, "The conversation was summarised here."),
        Message::Note { .. } => {}
    }
}
