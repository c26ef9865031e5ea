//! What an editor can choose for a session: the approval mode, the model and the shell.

use agent_client_protocol_schema::v1::{
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigSelectOption, SessionMode,
    SessionModeState,
};

use crate::protocol::{ApprovalMode, Choices, Query, Shells};

const MODE: &str = "mode";
const MODEL: &str = "model";
const SHELL: &str = "shell";
const NO_MODEL: &str = "none";

/// What sets the option `id` to `value`. `None` if there is no such option.
pub fn setter(id: &str, value: String) -> Option<Query> {
    match id {
        MODE => Some(Query::SetMode(value)),
        MODEL => Some(Query::SelectModel(value)),
        SHELL => Some(Query::SelectShell(value)),
        _ => None,
    }
}

pub fn list(choices: &Choices) -> Vec<SessionConfigOption> {
    let modes = ApprovalMode::ALL.map(|mode| choice(mode.name(), mode.name()).description(meaning(mode)));
    let mode = SessionConfigOption::select(MODE, "Approval", choices.mode.name(), modes.to_vec());
    let mode = mode.category(SessionConfigOptionCategory::Mode);
    choices.shells.iter().map(shell).chain([mode, model(choices)]).collect()
}

/// The approval mode again, for the clients that know only the protocol's modes.
pub fn modes(current: ApprovalMode) -> SessionModeState {
    let modes =
        ApprovalMode::ALL.map(|mode| SessionMode::new(mode.name(), mode.name()).description(meaning(mode)));
    SessionModeState::new(current.name(), modes.into())
}

fn meaning(mode: ApprovalMode) -> &'static str {
    match mode {
        ApprovalMode::Auto => "Run whatever stays in the sandbox",
        ApprovalMode::Ask => "Ask about everything but reads",
        ApprovalMode::Edits => "Ask about everything but reads and edits",
        ApprovalMode::All => "Never ask, and use no sandbox",
    }
}

fn choice(value: &str, name: &str) -> SessionConfigSelectOption {
    SessionConfigSelectOption::new(value.to_owned(), name)
}

fn model(Choices { model, models, .. }: &Choices) -> SessionConfigOption {
    let current = model.as_deref().unwrap_or(NO_MODEL);
    let others = models.iter().map(String::as_str).filter(|model| *model != current);
    let choices: Vec<_> = [current].into_iter().chain(others).map(|model| choice(model, model)).collect();
    SessionConfigOption::select(MODEL, "Model", current.to_owned(), choices)
        .category(SessionConfigOptionCategory::Model)
}

fn shell(list: &Shells) -> SessionConfigOption {
    let (name, path) = list.automatic.as_ref().map_or(("", ""), |shell| (&shell.name, &shell.path));
    let automatic = choice("auto", &format!("Automatic ({name})")).description(path);
    let shells =
        list.shells.iter().map(|shell| choice(&shell.id, &shell.name).description(shell.path.as_str()));
    let current = list.selected.as_ref().map_or("auto", |shell| &shell.id).to_owned();
    SessionConfigOption::select(
        SHELL,
        "Shell",
        current,
        [automatic].into_iter().chain(shells).collect::<Vec<_>>(),
    )
}
