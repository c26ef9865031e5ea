//! `/diff`, `/undo` and `/redo`.

use super::{Done, Name, usage};
use crate::agent::Agent;
use crate::checkpoint::{Attempt, Direction, Restored};
use crate::model::Message;
use crate::protocol::{Event, Level};
use crate::runtime::State;

/// Of the paths that were restored, this many are named. Those that were left alone matter more.
const MOST_NAMED: usize = 20;

/// The conversation whose turns are meant. Until the model has been spoken to, that is the latest to have changed files.
async fn conversation(state: &State, agent: &Agent) -> String {
    let own = agent.conversation.id();
    let is_new = agent.conversation.messages().iter().all(|message| matches!(message, Message::Note { .. }));
    if is_new { state.checkpoints.own_or_latest(own).await } else { own.to_owned() }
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
    let meant = conversation(state, agent).await;
    let is_own = meant == agent.conversation.id();
    match state.checkpoints.step(meant, direction, branch).await? {
        Some(Attempt::Made(restored)) => {
            let text = report(state, heading(direction, &restored), &restored);
            // Another conversation's model is warned when that one is resumed.
            if is_own {
                tell_model(agent, &format!("/{verb}"), &text);
            }
        }
        Some(Attempt::Doubtful(paths)) => warn_of_doubt(state, &paths),
        None if is_own => state.say(Level::Info, format!("There is nothing to {verb} in this conversation.")),
        None => state.say(
            Level::Info,
            format!("There is nothing to {verb} in the last conversation that changed files."),
        ),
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

pub fn warn_of_doubt(state: &State, paths: &[String]) {
    let text = format!(
        "peri was killed during a turn, so that turn includes whatever changed afterwards, perhaps by your hand. \
         Nothing has been done yet. Repeat the command to take all of this back:{}",
        list("changed", paths, MOST_NAMED * 10)
    );
    state.say(Level::Warning, text);
}

fn list(what: &str, paths: &[String], most: usize) -> String {
    let more = (paths.len() > most).then(|| format!("{} more", paths.len() - most));
    paths.iter().take(most).chain(&more).map(|path| format!("\n  {what} {path}")).collect()
}

/// Tells the user what has been done to the files, and returns those words.
pub fn report(state: &State, heading: &str, restored: &Restored) -> String {
    let left_alone: Vec<_> =
        restored.left_alone.iter().map(|(path, why)| format!("{path} ({why})")).collect();
    let text = [
        heading,
        &list("restored", &restored.written, MOST_NAMED),
        &list("removed", &restored.removed, MOST_NAMED),
        &list("left alone", &left_alone, MOST_NAMED * 10),
    ]
    .concat();
    state.say(if left_alone.is_empty() { Level::Info } else { Level::Warning }, &text);
    state.tools.forget_files();
    text
}

pub fn tell_model(agent: &mut Agent, command: &str, text: &str) {
    let note = Message::note(format!(
        "The user ran {command}, so read any file again before you rely on it. peri told them:\n{text}"
    ));
    if agent.conversation.messages().is_empty() {
        agent.conversation.push_later(note);
    } else {
        agent.conversation.push(note);
    }
}
