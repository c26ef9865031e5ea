//! `/diff`, `/undo` and `/redo`.

use super::{Done, Name, usage};
use crate::agent::Agent;
use crate::checkpoint::{Attempt, Direction, Restored};
use crate::model::Message;
use crate::protocol::{Event, Level};
use crate::runtime::State;

/// Of the paths that were restored, this many are named. Those that were left alone matter more.
const MOST_NAMED: usize = 20;

/// How the results speak of what is taken back.
#[derive(Clone, Copy)]
struct Words {
    argument: &'static str,
    changes: &'static str,
    unit: &'static str,
}

const FOR_TURNS: Words = Words { argument: "", changes: "a turn's changes to files", unit: "turn" };
const FOR_JOBS: Words =
    Words { argument: " jobs", changes: "the changes made between turns while a job ran", unit: "interval" };

/// The conversation whose turns are meant. Until the model has been spoken to, that is the latest to have changed files.
async fn conversation(state: &State, agent: &Agent) -> String {
    let own = agent.conversation.id();
    let is_new = agent.conversation.messages().iter().all(|message| matches!(message, Message::Note { .. }));
    if is_new { state.checkpoints.own_or_latest(own).await } else { own.to_owned() }
}

pub async fn diff(state: &State, agent: &Agent, arguments: &str) -> Done {
    let (checkpoints, secrets) = (&state.checkpoints, state.secrets.clone());
    let (files, meant) = match arguments.to_lowercase().as_str() {
        "jobs" => (checkpoints.diff_interval(secrets).await?, None),
        scope @ ("" | "all") => {
            let meant = conversation(state, agent).await;
            (checkpoints.diff(&meant, scope == "all", secrets).await?, Some(meant))
        }
        _ => return usage(Name::Diff),
    };
    match meant {
        _ if !files.is_empty() => state.events.send(Event::Diff { files }),
        Some(meant) => {
            state.say(Level::Info, "No turn has changed a recorded file.");
            point_to_jobs(state, &meant).await;
        }
        None => state.say(Level::Info, "No changes by jobs have been recorded."),
    }
    Ok(())
}

pub async fn step(state: &State, agent: &mut Agent, direction: Direction, arguments: &str) -> Done {
    let (name, verb) = if direction == Direction::Undo { (Name::Undo, "undo") } else { (Name::Redo, "redo") };
    let (attempt, meant, words) = match arguments.to_lowercase().as_str() {
        "jobs" => (state.checkpoints.step_interval(direction).await?, None, FOR_JOBS),
        "" => {
            let meant = conversation(state, agent).await;
            // Only a redo depends on the branch, and finding that takes reading the whole conversation.
            let mut branch = Vec::new();
            if direction == Direction::Redo {
                let records = super::rewind::read_records(agent).await?;
                branch = records.ancestry(records.last_id());
            }
            (state.checkpoints.step(meant.clone(), direction, branch).await?, Some(meant), FOR_TURNS)
        }
        _ => return usage(name),
    };
    let is_of_another = meant.as_ref().is_some_and(|meant| meant != agent.conversation.id());
    match attempt {
        Some(Attempt::Made(restored)) => {
            let text = report(state, &heading(direction, &restored, words), &restored);
            // Another conversation's model is warned when that one is resumed.
            if !is_of_another {
                tell_model(agent, &format!("/{verb}{}", words.argument), &text);
            }
        }
        Some(Attempt::Doubtful(paths)) => {
            warn_of_doubt(state, words.unit, &paths);
            return Ok(());
        }
        None if meant.is_none() => state.say(Level::Info, format!("There are no changes by jobs to {verb}.")),
        None => {
            let place =
                if is_of_another { "the last conversation that changed files" } else { "this conversation" };
            state.say(Level::Info, format!("There is nothing to {verb} in {place}."));
        }
    }
    if let (Direction::Undo, Some(meant)) = (direction, meant) {
        point_to_jobs(state, &meant).await;
    }
    Ok(())
}

/// Tells the user if the files hold later changes, which no command about the turns of `conversation` covers.
pub async fn point_to_jobs(state: &State, conversation: &str) {
    if state.checkpoints.has_later_interval(conversation).await {
        let text = "Files have changed between turns while a job ran, perhaps by your hand. /diff jobs shows that, and /undo jobs takes it back.";
        state.say(Level::Info, text);
    }
}

fn heading(direction: Direction, restored: &Restored, Words { argument, changes, unit }: Words) -> String {
    let next = format!("/undo{argument} goes on to the {unit} before.");
    match direction {
        Direction::Undo if restored.can_retry => {
            format!("Nothing could be taken back. /undo{argument} tries this {unit} once more.")
        }
        Direction::Undo if restored.is_blocked() => format!("Nothing could be taken back. {next}"),
        Direction::Undo if restored.has_changed => {
            format!("Took back {changes}. /redo{argument} brings them back.")
        }
        Direction::Undo => format!("The files were already as before that {unit}. {next}"),
        Direction::Redo if restored.is_blocked() => "Nothing could be brought back.".into(),
        Direction::Redo if restored.has_changed => format!("Brought back {changes}."),
        Direction::Redo => format!("The files were already as after that {unit}."),
    }
}

pub fn warn_of_doubt(state: &State, unit: &str, paths: &[String]) {
    let text = format!(
        "peri was killed during that {unit}, so the record includes whatever changed afterwards, perhaps by your hand. \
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
