//! `/resume` and `/compact`.

use std::sync::Arc;

use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::Done;
use crate::agent::{Agent, TurnError, Unseen};
use crate::history::Saved;
use crate::protocol::{Event, Level, Menu, MenuItem, Topic, elapsed};
use crate::runtime::{State, replay};

pub async fn resume(state: &Arc<State>, agent: &mut Agent, id: &str) -> Done {
    let history = state.history.clone();
    let current = agent.conversation.saved_id();
    if id.is_empty() {
        let item = |saved: &Saved| {
            let age = saved.modified.elapsed().unwrap_or_default();
            let age = if age.as_secs() < 60 { "just now".into() } else { format!("{} ago", elapsed(age)) };
            MenuItem {
                current: current == Some(&saved.id),
                ..MenuItem::new(&saved.id, [&saved.title, &age, &saved.id], format!("/resume {}", saved.id))
            }
        };
        let saved = spawn_blocking(move || history.list()).await?;
        let hint = if saved.is_empty() {
            "There are no saved conversations for this folder."
        } else {
            "Open one with /resume ID."
        };
        state.events.send(Event::Menu(Menu::new(
            Topic::Conversations,
            "Conversations",
            hint,
            saved.iter().map(item).collect(),
        )));
    } else if current == Some(id) {
        state.say(Level::Info, "That is this conversation.");
    } else {
        let opened = replay::open(state, Some(id.to_owned())).await?;
        replay::resume(state, agent, opened, replay::Showing::AsTaken).await?;
        super::load_guidance(state).await;
    }
    Ok(())
}

pub async fn compact(
    state: &State,
    agent: &mut Agent,
    instructions: &str,
    cancel: &CancellationToken,
) -> Result<(), TurnError> {
    let compacted = agent.compact(Unseen::Keep, instructions, cancel).await?;
    let size = agent.conversation.tokens();
    state.say(
        Level::Info,
        if compacted {
            format!("The conversation is now about {size} tokens.")
        } else {
            "There is nothing to summarise yet.".into()
        },
    );
    Ok(())
}
