//! `/diff`, `/undo` and `/redo`.

use super::{Done, Name, usage};
use crate::agent::Agent;
use crate::checkpoint::{Direction, Restored};
use crate::model::Message;
use crate::protocol::{Event, Level};
use crate::runtime::State;

/// Of the paths that were restored, this many are named. Those that were left alone matter more.
const MOST_NAMED: usize = 20;

/// The conversation whose turns are meant. Straight after a restart, that is the latest to have changed files.
async fn conversation(state: &State, agent: &Agent) -> String {
    let is_new = agent.conversation.messages().is_empty() && agent.conversation.head() == 0;
    let latest = if is_new { state.checkpoints.latest_conversation().await } else { None };
    latest.unwrap_or_else(|| agent.conversation.id().to_owned())
}

pub async fn diff(state: &State, agent: &Agent, arguments: &str) -> Done {
    let all = arguments.eq_ignore_ascii_case("all");
    if !all && !arguments.is_empty() {
        return usage(Name::Diff);
    }
    let files = state.checkpoints.diff(&conversation(state, agent).await, all, state.secrets.clone()).await?;
    if files.is_empty() {
        state.say(Level::Info, "No files have been changed.");
    } else {
        state.events.send(Event::Diff { files });
    }
    Ok(())
}

pub async fn step(state: &State, agent: &mut Agent, direction: Direction) -> Done {
    let verb = if direction == Direction::Undo { "undo" } else { "redo" };
    let records = super::rewind::read_records(agent).await?;
    let branch = records.ancestry(records.last_id());
    match state.checkpoints.step(conversation(state, agent).await, direction, branch).await? {
        Some(restored) => report(state, agent, &format!("/{verb}"), heading(direction, &restored), &restored),
        None => state.say(Level::Info, format!("There is nothing to {verb}.")),
    }
    Ok(())
}

fn heading(direction: Direction, restored: &Restored) -> &'static str {
    match direction {
        Direction::Undo if restored.can_retry => {
            "Nothing could be taken back. /undo tries this turn once more."
        }
        Direction::Undo if restored.is_blocked() => {
            "Nothing could be taken back. /undo goes on to the turn before."
        }
        Direction::Undo if restored.has_changed => {
            "Took back a turn's changes to files. /redo brings them back."
        }
        Direction::Undo => "The files were already as before that turn. /undo goes on to the turn before.",
        Direction::Redo if restored.is_blocked() => "Nothing could be brought back.",
        Direction::Redo if restored.has_changed => "Brought back a turn's changes to files.",
        Direction::Redo => "The files were already as after that turn.",
    }
}

/// Tells the user and the model what `command` has done to the files.
pub fn report(state: &State, agent: &mut Agent, command: &str, heading: &str, restored: &Restored) {
    let left_alone: Vec<_> =
        restored.left_alone.iter().map(|(path, why)| format!("{path} ({why})")).collect();
    let lists = [
        ("restored", &restored.written, MOST_NAMED),
        ("removed", &restored.removed, MOST_NAMED),
        ("left alone", &left_alone, MOST_NAMED * 10),
    ];
    let mut text = heading.to_owned();
    for (what, paths, most) in lists {
        text.extend(paths.iter().take(most).map(|path| format!("\n  {what} {path}")));
        if paths.len() > most {
            text += &format!("\n  {what} {} more", paths.len() - most);
        }
    }
    state.say(if left_alone.is_empty() { Level::Info } else { Level::Warning }, &text);
    state.tools.forget_files();
    let note = Message::note(format!(
        "The user ran {command}, so read any file again before you rely on it. peri told them:\n{text}"
    ));
    if agent.conversation.messages().is_empty() {
        agent.conversation.push_later(note);
    } else {
        agent.conversation.push(note);
    }
}
