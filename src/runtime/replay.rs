//! Switches to a new or saved conversation, and shows its past again.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::State;
use crate::agent::{Agent, Conversation};
use crate::history::{HistoryError, Journal, Opened, Records};
use crate::model::{Message, Part, Reply};
use crate::protocol::Shown;
use crate::protocol::{Call, CallEnd, Event, Level};

const RESUMED: &str = "This conversation has been resumed. The shell choice and jobs from before were not restored: \
    the execution context names the current shell, and earlier job IDs and log files are gone. \
    Files may have been changed or put back since.";
const NEVER_ABORTED: &str = "a panic ends the process, and the task is never aborted";

pub fn begin(state: &State, agent: &mut Agent) {
    begin_with(state, agent, state.history.start());
}

pub fn begin_with(state: &State, agent: &mut Agent, journal: Journal) {
    state.events.send(Event::Conversation { id: journal.id.clone() });
    agent.switch_to(Conversation::new(state.events.clone(), state.secrets.clone(), Some(journal)));
}

/// Opens the saved conversation `id`, or the latest one. A long one takes a while, so that happens on another thread.
pub async fn open(state: &Arc<State>, id: Option<String>) -> Result<Opened, HistoryError> {
    let history = state.history.clone();
    let opening = spawn_blocking(move || id.map_or_else(|| history.open_latest(), |id| history.open(&id)));
    let opened = opening.await.expect(NEVER_ABORTED)?;
    state.events.send(Event::Conversation { id: opened.journal.id.clone() });
    Ok(opened)
}

/// Whether a conversation's past goes to the front end.
#[derive(Clone, Copy, PartialEq)]
pub enum Showing {
    No,
    /// Nothing takes the events yet.
    AllAtOnce,
    /// No faster than the front end takes it, so that a long one is never in memory whole.
    AsTaken,
}

/// Continues a conversation that has been opened. On an error, a new one has been begun.
pub async fn resume(
    state: &Arc<State>,
    agent: &mut Agent,
    opened: Opened,
    showing: Showing,
) -> Result<(), HistoryError> {
    let Opened { journal, records, began_in } = opened;
    let (path, head) = (journal.path().to_owned(), journal.head());
    let damaged = recall(state, agent, journal, records, head, showing).await?;
    state.checkpoints.resume(agent.conversation.id().to_owned()).await;
    if damaged > 0 {
        state.say(Level::Warning, format!("{damaged} damaged record(s) in {} were skipped.", path.display()));
    }
    if let Some(project) = began_in {
        let here = state.history.project();
        state.say(
            Level::Warning,
            format!("This conversation began in {project}. It now continues in {here}."),
        );
    }
    // Saved only with the next message, so that looking at a conversation does not change it.
    agent.conversation.push_later(Message::note(RESUMED));
    Ok(())
}

/// Gives the agent `journal`'s conversation as it was at the record `end`. Returns how many records were damaged.
pub async fn recall(
    state: &Arc<State>,
    agent: &mut Agent,
    journal: Journal,
    records: Records,
    end: u64,
    showing: Showing,
) -> Result<usize, HistoryError> {
    let (runtime, path) = (state.clone(), journal.path().to_owned());
    let reading = spawn_blocking(move || {
        let mut conversation =
            Conversation::new(runtime.events.clone(), runtime.secrets.clone(), Some(journal));
        let damaged = records.replay(end, |message| {
            if showing == Showing::AsTaken && runtime.events.is_backed_up() {
                Handle::current().block_on(runtime.quit.run_until_cancelled(runtime.events.caught_up()));
            }
            if showing != Showing::No {
                show(&runtime, &message);
            }
            conversation.recall(message);
        });
        damaged.map(|damaged| (conversation, damaged))
    });
    match reading.await.expect(NEVER_ABORTED) {
        Ok((conversation, damaged)) => {
            agent.switch_to(conversation);
            Ok(damaged)
        }
        Err(source) => {
            begin(state, agent);
            Err(HistoryError::Io { path, source })
        }
    }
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
