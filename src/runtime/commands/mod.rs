//! The slash commands. One table defines them, and feeds help and completion.

mod conversation;
mod env;
mod login;
mod mcp;
mod model;
mod prompts;
mod rewind;
mod sandbox;
mod settings;
mod shell;
mod task;
mod undo;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use login::ask_for_key;
pub use model::{providers_menu, run as select_model, usable_models};
pub use prompts::{for_model, load_guidance};
pub use settings::{set_mode, untrusted_warning};
pub use shell::discover;
pub use task::{end_job, jobs_menu};

use super::{State, replay, turn_outcome};
use crate::agent::Agent;
use crate::checkpoint::Direction;
use crate::protocol::{
    Completion, Copyable, Event, Level, Menu, MenuItem, Outcome, SandboxState, Status, Topic,
};
use crate::settings::misspelt;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Name {
    Shell,
    Model,
    Login,
    Task,
    Tty,
    Env,
    New,
    Resume,
    Compact,
    Diff,
    Undo,
    Redo,
    Rewind,
    Copy,
    Permissions,
    Sandbox,
    Trust,
    Set,
    Mcp,
    Skills,
    Init,
    Status,
    Help,
    Quit,
}

pub struct Command {
    id: Name,
    pub name: &'static str,
    pub arguments: &'static str,
    pub help: &'static str,
    /// It acts during a turn instead of waiting in the queue.
    pub at_once: bool,
}

const fn command(
    id: Name,
    name: &'static str,
    arguments: &'static str,
    at_once: bool,
    help: &'static str,
) -> Command {
    Command { id, name, arguments, help, at_once }
}

pub const COMMANDS: &[Command] = &[
    command(
        Name::Shell,
        "shell",
        "[use WHICH|auto|refresh|wsl NAME]",
        false,
        "Choose the shell that commands run in",
    ),
    command(Name::Model, "model", "[PROVIDER[/NAME]] [URL]", false, "Choose the model"),
    command(Name::Login, "login", "[[remove] PROVIDER]", false, "Save a provider's key, or remove it"),
    command(
        Name::Task,
        "task",
        "[list|end|attach|keep|restart] [ID]",
        true,
        "See, end, attach to, keep or restart background jobs",
    ),
    command(Name::Tty, "tty", "COMMAND", false, "Run a command in a terminal and attach to it"),
    command(Name::Env, "env", "[reset]", false, "Show or take back what your commands have exported"),
    command(Name::New, "new", "", false, "Start a new conversation"),
    command(Name::Resume, "resume", "[ID]", false, "Open a saved conversation"),
    command(Name::Compact, "compact", "[INSTRUCTIONS]", false, "Summarise the conversation to make room"),
    command(
        Name::Diff,
        "diff",
        "[all|jobs]",
        false,
        "Show what the last turn, the conversation or jobs changed",
    ),
    command(Name::Undo, "undo", "[jobs]", false, "Take back what the last turn, or jobs, did to files"),
    command(Name::Redo, "redo", "[jobs]", false, "Bring back what /undo or /undo jobs took back"),
    command(
        Name::Rewind,
        "rewind",
        "[NUMBER [both|conversation|files]]",
        false,
        "Go back to before an earlier message",
    ),
    command(Name::Copy, "copy", "[answer|code|command]", true, "Copy the last answer, code block or command"),
    command(Name::Permissions, "permissions", "[remove RULE]", false, "List and remove approval rules"),
    command(
        Name::Sandbox,
        "sandbox",
        "[remove NAME]",
        true,
        "Show the sandbox's policy, and remove what you have granted",
    ),
    command(Name::Trust, "trust", "", false, "Accept this project's own settings"),
    command(Name::Set, "set", "[KEY [VALUE]]", false, "Show settings, or change one for this run"),
    command(
        Name::Mcp,
        "mcp",
        "[login|logout|restart SERVER]",
        true,
        "Show the MCP servers, sign in to one, or restart it",
    ),
    command(Name::Skills, "skills", "", true, "List the skills"),
    command(Name::Init, "init", "[WISHES]", false, "Have the model draft an AGENTS.md"),
    command(Name::Status, "status", "", true, "Show the model, the shell and what was loaded"),
    command(Name::Help, "help", "", true, "List commands and keys"),
    command(Name::Quit, "quit", "[now]", true, "Stop all jobs and exit"),
];

/// Any failure, as the words to show.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;
type Done = Result<(), Failure>;

/// The first word in lower case, and the rest.
fn split(text: &str) -> (String, &str) {
    let (first, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (first.to_lowercase(), rest.trim())
}

fn built_in(name: &str) -> Option<&'static Command> {
    let name = match name {
        "exit" => "quit",
        "clear" => "new",
        "" => "help",
        name => name,
    };
    COMMANDS.iter().find(|command| command.name == name)
}

fn parse(line: &str) -> Result<(&'static Command, &str), String> {
    let (name, arguments) = split(line.strip_prefix('/').unwrap_or(line));
    match built_in(&name) {
        Some(command) if command.arguments.is_empty() && !arguments.is_empty() => {
            Err(format!("/{name} takes no arguments"))
        }
        Some(command) => Ok((command, arguments)),
        None => Err(match misspelt(&name, COMMANDS.iter().map(|command| command.name)) {
            Some(meant) => format!("unknown command /{name}; did you mean /{meant}? /help lists them."),
            None => format!(
                "unknown command /{name}. /help lists them; to send this as a message, put a space before it."
            ),
        }),
    }
}

fn usage(id: Name) -> Done {
    let usages = COMMANDS
        .iter()
        .filter(|command| command.id == id)
        .map(|command| format!("usage: /{} {}", command.name, command.arguments));
    Err(usages.collect::<String>().into())
}

pub fn acts_at_once(line: &str) -> bool {
    parse(line).is_ok_and(|(command, _)| command.at_once)
}

/// Whether all that the command does is fill a menu, which can be slow.
pub fn only_browses(line: &str) -> bool {
    match parse(line) {
        Ok((Command { id: Name::Shell, .. }, arguments)) => {
            ["", "refresh", "wsl"].contains(&split(arguments).0.as_str())
        }
        Ok((Command { id: Name::Model, .. }, arguments)) => model::Choice::parse(arguments).name.is_none(),
        _ => false,
    }
}

pub async fn run(state: &Arc<State>, agent: &mut Agent, line: &str, cancel: &CancellationToken) -> Outcome {
    let (command, arguments) = match parse(line) {
        Ok(parsed) => parsed,
        Err(error) => return state.outcome(Err(error)),
    };
    let result = match command.id {
        Name::New | Name::Resume if state.is_in_editor() => {
            Err("open conversations from your editor instead".into())
        }
        Name::Quit if state.is_in_editor() => Err("close the conversation from your editor instead".into()),
        Name::New => {
            replay::begin(state, agent);
            load_guidance(state).await;
            Ok(())
        }
        Name::Resume => conversation::resume(state, agent, arguments).await,
        Name::Env => env::run(state, agent, arguments).await,
        Name::Diff => undo::diff(state, agent, arguments).await,
        Name::Undo => undo::step(state, agent, Direction::Undo, arguments).await,
        Name::Redo => undo::step(state, agent, Direction::Redo, arguments).await,
        Name::Rewind => rewind::run(state, agent, arguments).await,
        Name::Compact => {
            return turn_outcome(state, conversation::compact(state, agent, arguments, cancel).await);
        }
        _ => cancel.run_until_cancelled(run_without_agent(state, command, arguments)).await.unwrap_or(Ok(())),
    };
    state.outcome(result)
}

/// Runs a command that `acts_at_once`, beside whatever else is running.
pub async fn run_at_once(state: &Arc<State>, line: &str) -> Done {
    let (command, arguments) = parse(line)?;
    run_without_agent(state, command, arguments).await
}

async fn run_without_agent(state: &Arc<State>, command: &Command, arguments: &str) -> Done {
    match command.id {
        Name::Shell => return shell::run(state, arguments).await,
        Name::Model => return model::run(state, arguments).await,
        Name::Login => return login::run(state, arguments).await,
        Name::Task => return task::run(state, arguments).await,
        Name::Tty => return task::start_terminal(state, arguments).await,
        Name::Permissions => return settings::permissions(state, arguments),
        Name::Sandbox => return sandbox::run(state, arguments).await,
        Name::Trust => return settings::trust(state),
        Name::Set => return settings::set(state, arguments),
        Name::Quit => return quit(state, arguments).await,
        Name::Copy => {
            let what = match arguments.to_lowercase().as_str() {
                "" | "answer" => Copyable::Answer,
                "code" => Copyable::Code,
                "command" => Copyable::Command,
                _ => return usage(Name::Copy),
            };
            state.events.send(Event::Copy { what });
        }
        Name::Mcp => return mcp::run(state, arguments).await,
        Name::Skills => state.say(Level::Info, prompts::list_skills(state)),
        Name::Status => state.say(Level::Info, status(state)),
        Name::Help => state.events.send(Event::Help { text: help() }),
        Name::New
        | Name::Resume
        | Name::Compact
        | Name::Diff
        | Name::Undo
        | Name::Redo
        | Name::Rewind
        | Name::Init
        | Name::Env => {
            state.say(Level::Warning, format!("/{} has to wait for the turn to end", command.name))
        }
    }
    Ok(())
}

fn help() -> String {
    let line = |command: &Command| {
        format!("{:<42}  {}", format!("/{} {}", command.name, command.arguments), command.help)
    };
    let lines: Vec<_> = COMMANDS.iter().map(line).collect();
    format!("{}\n{:<42}  Run it yourself in the selected shell", lines.join("\n"), "!COMMAND")
}

fn status(state: &State) -> String {
    let Status { model, shell, folder, approve, sandbox, jobs, usage } = state.status();
    let sandbox = match sandbox {
        SandboxState::On => "on".to_owned(),
        SandboxState::Untried => "not started".to_owned(),
        SandboxState::Unavailable(reason) => format!("none ({reason})"),
    };
    let loaded = state.guidance.borrow().summary(state.tools.backend().workspace().as_ref());
    format!(
        "peri {}\nModel: {}\nContext: {} tokens\nShell: {shell}\nFolder: {folder}\nApproval: {}\nSandbox: {sandbox}\nJobs: {jobs}\n{}",
        env!("CARGO_PKG_VERSION"),
        model.as_deref().unwrap_or("none"),
        usage.context_tokens,
        format!("{approve:?}").to_lowercase(),
        loaded.as_deref().unwrap_or("No instructions, skills or commands were found."),
    )
}

async fn quit(state: &State, arguments: &str) -> Done {
    state.tools.jobs().recheck().await;
    let mut running = state.tools.jobs().running();
    running.retain(|job| !job.is_kept());
    match arguments.to_lowercase().as_str() {
        "" if !running.is_empty() && state.is_attended() => {
            let title = format!("Quit? This stops:\n{}", crate::jobs::lines(&running));
            let stay =
                MenuItem { choose: None, ..MenuItem::new("stay", ["No, keep working"], String::new()) };
            let items =
                vec![stay, MenuItem::new("quit", ["Yes, stop the jobs and quit"], "/quit now".into())];
            state.events.send(Event::Menu(Menu::new(
                Topic::Confirm,
                title,
                "Type /quit now to stop them and quit.",
                items,
            )));
        }
        "" | "now" => state.quit.cancel(),
        _ => return usage(Name::Quit),
    }
    Ok(())
}

/// The whole lines that a partly typed command could become.
pub fn complete(state: &State, line: &str) -> Vec<Completion> {
    let Some((name, _)) = line.split_once(' ') else {
        let built_in = COMMANDS.iter().map(|command| (command.name.to_owned(), command.help.to_owned()));
        let own = prompts::offered(state).into_iter().map(|prompt| (prompt.name, prompt.description));
        let all = built_in.chain(own).map(|(name, help)| Completion { line: format!("/{name}"), help });
        return all.filter(|choice| choice.line.starts_with(&line.to_lowercase())).collect();
    };
    let Ok((command, _)) = parse(name) else { return Vec::new() };
    let plain = |words: &[&str]| words.iter().map(|word| ((*word).to_owned(), String::new())).collect();
    let choices: Vec<(String, String)> = match command.id {
        Name::Shell => shell::choices(state),
        Name::Model => model::choices(state, line),
        Name::Login => login::choices(state),
        Name::Task => task::choices(state),
        Name::Mcp => mcp::choices(state),
        Name::Set if line.contains("approve ") => {
            plain(&["approve auto", "approve ask", "approve edits", "approve all"])
        }
        Name::Set => {
            crate::settings::KEYS.iter().map(|key| (key.name.to_owned(), key.help.replace('`', ""))).collect()
        }
        Name::Env => plain(&["reset"]),
        Name::Diff => plain(&["all", "jobs"]),
        Name::Undo | Name::Redo => plain(&["jobs"]),
        Name::Copy => plain(&["answer", "code", "command"]),
        Name::Permissions => state
            .settings
            .get()
            .granted
            .rules
            .iter()
            .map(|rule| (format!("remove {rule}"), String::new()))
            .collect(),
        Name::Sandbox => sandbox::choices(state),
        _ => Vec::new(),
    };
    let choices = choices
        .into_iter()
        .map(|(arguments, help)| Completion { line: format!("/{} {arguments}", command.name), help });
    choices.filter(|choice| choice.line.to_lowercase().starts_with(&line.to_lowercase())).take(200).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn arguments_are_a_piece_of_the_line_as_typed(line in r#"/(SHELL|set|model|task|İ|)( |\t|\n|use|"|'|\\|/|://|=|ß|\PC){0,12}"#) {
            if let Ok((_, arguments)) = parse(&line) {
                proptest::prop_assert!(line.trim_end().ends_with(arguments));
                proptest::prop_assert!(arguments.contains(crate::shell::unquote(split(arguments).1)));
                proptest::prop_assert!(model::Choice::parse(arguments).name.is_none_or(|name| !name.is_empty()));
            }
        }
    }
}
