//! `/env`.

use super::{Done, Name, usage};
use crate::agent::Agent;
use crate::model::Message;
use crate::output::first_line;
use crate::protocol::Level;
use crate::runtime::State;
use crate::secrets::is_secret_setting;

pub async fn run(state: &State, agent: &mut Agent, arguments: &str) -> Done {
    let changes = state.exports.changes();
    match arguments.to_lowercase().as_str() {
        "" if changes.is_empty() => state.say(Level::Info, "No ! command has exported anything."),
        "" => {
            let line = |(name, value): (&String, &Option<String>)| match value {
                Some(value) if is_secret_setting(name, value) => format!("{name} is set"),
                Some(value) => format!("{name}={}", first_line(value, 400)),
                None => format!("{name} is unset"),
            };
            state.say(Level::Info, changes.iter().map(line).collect::<Vec<_>>().join("\n"));
        }
        "reset" => {
            state.tools.reset_environment().await;
            if !changes.is_empty() {
                agent.conversation.push(Message::note(
                    "The user has taken back the variables that their commands exported.",
                ));
            }
            state.say(Level::Info, "Commands have the variables that peri was started with.");
        }
        _ => return usage(Name::Env),
    }
    Ok(())
}
