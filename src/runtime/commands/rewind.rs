//! `/rewind`.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::{Done, Failure, Name, split, undo, usage};
use crate::agent::Agent;
use crate::checkpoint::{Attempt, Rewound, Route};
use crate::history::Records;
use crate::model::Message;
use crate::output::first_line;
use crate::protocol::{Event, Input, Level, Menu, MenuItem, Topic};
use crate::runtime::State;
use crate::runtime::replay::{self, Showing};

const FILES_KEPT: &str = "The user has rewound the conversation but not the files, which may hold changes that you do not remember.";

pub async fn run(state: &Arc<State>, agent: &mut Agent, arguments: &str) -> Done {
    let records = read_records(agent).await?;
    let (number, scope) = split(arguments);
    if number.is_empty() {
        state.events.send(Event::Menu(places_menu(&records)));
        return Ok(());
    }
    let chosen = number.parse().unwrap_or(0);
    let Some((target, draft)) = destination(&records, chosen) else {
        return Err(format!("there is no message {number} to go back to. /rewind lists them.").into());
    };
    let (moves_conversation, moves_files) = match scope.to_lowercase().as_str() {
        "both" => (true, true),
        "conversation" => (true, false),
        "files" => (false, true),
        "" => {
            state.events.send(Event::Menu(scopes_menu(&number)));
            return Ok(());
        }
        _ => return usage(Name::Rewind),
    };
    if moves_conversation && state.is_in_editor() {
        return Err(
            format!("an editor keeps its own copy of the conversation. Use /rewind {number} files.").into()
        );
    }
    let mut restored = None;
    if moves_files {
        let [from, to] = [records.last_id(), target].map(|id| records.ancestry(id));
        let route = Route { from, to, latest: chosen - u64::from(draft.is_some()) };
        match state.checkpoints.rewind(agent.conversation.id().to_owned(), route).await? {
            Attempt::Made(rewound) => restored = Some(rewound),
            Attempt::Doubtful(paths) => {
                undo::warn_of_doubt(state, "turn", &paths);
                return Ok(());
            }
        }
    }
    if moves_conversation && let Some(journal) = agent.conversation.journal().take() {
        state.events.send(Event::Conversation { id: journal.id.clone() });
        replay::recall(state, agent, journal, records, target, Showing::AsTaken).await?;
        let saved =
            agent.conversation.journal().as_mut().map_or(Ok(()), |journal| journal.branch_from(target));
        state.say(Level::Info, "The conversation has been rewound. /rewind lists the branch that you left.");
        if let Err(problem) = saved {
            state.say(Level::Warning, problem);
        }
        if let Some(text) = draft {
            state.events.send(Event::Draft { inputs: vec![Input::Message(text)] });
        }
    }
    match restored {
        Some(Rewound { restored, first_recorded, lacks_undone }) => {
            let mut heading: String = match first_recorded {
                _ if restored.is_blocked() => "No file could be rewound.".into(),
                Some(first) if first <= chosen => "The files have been rewound.".into(),
                Some(first) => format!(
                    "The files have been rewound to before message {first}. No earlier change has a checkpoint."
                ),
                None => "The files are as they were: no change in this conversation has a checkpoint.".into(),
            };
            if lacks_undone {
                heading += " What you took back with /undo has not been brought back.";
            }
            undo::tell_model(agent, "/rewind", &undo::report(state, &heading, &restored));
            undo::point_to_jobs(state, agent.conversation.id()).await;
        }
        None => agent.conversation.push_later(Message::note(FILES_KEPT)),
    }
    Ok(())
}

pub async fn read_records(agent: &mut Agent) -> Result<Records, Failure> {
    let Some(mut journal) = agent.conversation.journal().take() else { return Ok(Records::default()) };
    let (records, journal) = spawn_blocking(move || (journal.records(), journal)).await?;
    *agent.conversation.journal() = Some(journal);
    Ok(records?)
}

/// Where choosing the record `id` leads, and the text that goes into the draft.
fn destination(records: &Records, id: u64) -> Option<(u64, Option<String>)> {
    match records.users_text(id) {
        Some(text) => Some((records.parent(id)?, Some(text.clone()))),
        None => records.abandoned_ends().contains(&id).then_some((id, None)),
    }
}

/// The user's messages from the latest, and then the branches that they have left.
fn places_menu(records: &Records) -> Menu {
    let item = |id: u64, kind: &str, text: &str| {
        MenuItem::new(
            id.to_string(),
            [&id.to_string(), kind, &first_line(text, 200)],
            format!("/rewind {id}"),
        )
    };
    let messages = records
        .ancestry(records.last_id())
        .into_iter()
        .filter_map(|id| Some(item(id, "before", records.users_text(id)?)));
    let branches = records.abandoned_ends().into_iter().filter_map(|end| {
        let last_message = records.ancestry(end).into_iter().find_map(|id| records.users_text(id))?;
        Some(item(end, "a branch that you left, after", last_message))
    });
    let items: Vec<_> = messages.chain(branches).collect();
    let hint =
        if items.is_empty() { "You have not sent a message yet." } else { "Choose with /rewind NUMBER." };
    Menu::new(Topic::Rewind, "Go back to", hint, items)
}

fn scopes_menu(number: &str) -> Menu {
    let scopes = [
        ("both", "The conversation and the files"),
        ("conversation", "Only the conversation"),
        ("files", "Only the files"),
    ];
    let items =
        scopes.map(|(scope, label)| MenuItem::new(scope, [label], format!("/rewind {number} {scope}")));
    let hint = format!("Choose with /rewind {number} both, conversation or files.");
    Menu { back: Some("/rewind".into()), ..Menu::new(Topic::Rewind, "Rewind", &hint, items.into()) }
}
