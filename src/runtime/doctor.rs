//! `peri doctor`: checks the settings, the shells, the sandbox and the model, by the same paths that a conversation uses.

use std::error::Error;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::start::{Assembled, assemble};
use super::{Options, Resume, StartError, State, commands};
use crate::agent::{Agent, TurnError};
use crate::model::{ModelError, Provider};
use crate::output::first_line;
use crate::protocol::{SandboxState, elapsed};
use crate::shell::Shell;

/// A shell that takes longer than this to print a word is stuck in its start-up file.
const SHELL_TIME: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Good,
    /// Something is amiss that does not keep peri from working.
    Warning,
    Failed,
}

/// One finding. Unless all is well, its text ends with the remedy.
#[derive(Debug)]
pub struct Check {
    pub section: &'static str,
    pub health: Health,
    pub text: String,
}

/// Reports each finding as soon as it is known, with secrets masked.
pub async fn doctor(options: Options, mut report: impl FnMut(Check)) {
    let secrets = options.secrets.clone();
    let mut note = |section, health, text: String| {
        report(Check { section, health, text: secrets.mask(&text).into_owned() })
    };
    let Assembled { state, mut agent, .. } = match assemble(Options { resume: Resume::No, ..options }).await {
        Ok(assembled) => assembled,
        Err(error @ StartError::Settings(_)) => {
            return note("Settings", Health::Failed, format!("{error}\nCorrect or remove that setting."));
        }
        Err(error) => return note("Start", Health::Failed, error.to_string()),
    };
    commands::load_guidance(&state).await;
    check_settings(&state, &mut |health, text| note("Settings", health, text));
    check_shells(&state, &mut |health, text| note("Shells", health, text)).await;
    let (health, text) = check_sandbox(&state).await;
    note("Sandbox", health, text);
    if let Err(error) = check_model(&state, &mut agent, &mut |text| note("Model", Health::Good, text)).await {
        note("Model", Health::Failed, error.to_string());
    }
    state.close().await;
}

fn check_settings(state: &State, note: &mut dyn FnMut(Health, String)) {
    for [name, value, source] in state.settings.describe() {
        if source != "default" {
            note(Health::Good, format!("{name} = {value}  ({source})"));
        }
    }
    let folder = state.places.config.display();
    note(Health::Good, format!("Every other setting has its default. Yours are read from {folder}"));
    let guidance = state.guidance.borrow().clone();
    let problems = state.settings.problems().iter().chain(&guidance.problems).cloned();
    for warning in problems.chain(commands::untrusted_warning(state)) {
        note(Health::Warning, warning);
    }
}

async fn check_shells(state: &State, note: &mut dyn FnMut(Health, String)) {
    let backend = state.tools.backend();
    let selected = match backend.shell() {
        Ok(shell) => shell,
        Err(error) => return note(Health::Failed, error.to_string()),
    };
    match try_shell(state, &selected).await {
        Ok(text) => note(Health::Good, format!("{text}, and is selected")),
        Err(text) => note(Health::Failed, text),
    }
    let Ok(chooser) = backend.shell_chooser() else { return };
    for shell in chooser.discover().shells.iter().filter(|shell| shell.id != selected.id) {
        let result = match chooser.select(&shell.id).await {
            Ok(_) => try_shell(state, shell).await,
            Err(error) => Err(error.to_string()),
        };
        match result {
            Ok(text) => note(Health::Good, text),
            Err(text) => note(Health::Warning, text),
        }
    }
    // The model is about to be told which shell it has.
    let _ = chooser.select(&selected.id).await;
}

/// Runs a command in the selected shell, which is `shell`.
async fn try_shell(state: &State, shell: &Shell) -> Result<String, String> {
    let cancel = CancellationToken::new();
    let ran =
        tokio::time::timeout(SHELL_TIME, state.tools.run_for_user("echo peri-doctor", None, &cancel)).await;
    let problem = match ran {
        Ok(result) if result.shown.ok && result.text().contains("peri-doctor") => {
            let took = elapsed(Duration::from_millis(result.shown.millis));
            return Ok(format!("{} runs a command in {took}", shell.describe()));
        }
        Ok(result) => format!("{}: {}", result.shown.summary, first_line(&result.text(), 200)),
        Err(_) => format!("it took more than {}", elapsed(SHELL_TIME)),
    };
    Err(format!(
        "{} could not run `echo` ({problem}).\nCheck its start-up files, or choose another with --shell.",
        shell.describe()
    ))
}

async fn check_sandbox(state: &State) -> (Health, String) {
    if let Ok(shell) = state.tools.backend().shell() {
        state.sandbox.is_available(&shell).await;
    }
    match state.sandbox.state() {
        SandboxState::On => {
            (Health::Good, "It has kept a test command from files, sockets and processes outside".into())
        }
        SandboxState::Untried => (Health::Warning, "It cannot be tried without a shell".into()),
        SandboxState::Unavailable(reason) => {
            let remedy = state
                .sandbox
                .remedy()
                .unwrap_or_else(|| "Until there is one, `auto` asks as `ask` does.".into());
            (Health::Warning, format!("There is none: {reason}.\n{remedy}"))
        }
    }
}

async fn check_model(
    state: &State,
    agent: &mut Agent,
    note: &mut dyn FnMut(String),
) -> Result<(), Box<dyn Error>> {
    let settings = state.settings.get();
    state.models.check(&settings)?;
    let name = settings.model.as_deref().unwrap_or_default();
    let (provider, _) = Provider::parse(name)?;
    note(match state.models.keys().source(&provider, &settings)? {
        Some(source) => format!("{name} uses {source}"),
        None => format!("{name} uses no key"),
    });
    // A diagnosis should not take a minute of retries.
    state.settings.set("model-retries", "1")?;
    let began = Instant::now();
    let reply = agent.probe().await.map_err(with_remedy)?;
    note(format!("It answers, in {}", elapsed(began.elapsed())));
    note(match state.models.current().await?.context_window() {
        Some(window) => format!("Its context window is {window} tokens"),
        None => "Its context window is unknown. Set context-window if its server cuts long requests silently"
            .into(),
    });
    if reply.calls().all(|call| call.arguments.is_none()) {
        return Err(format!(
            "It did not call a tool when asked to run a command, but said: {}\n\
             Choose a model that can call tools. A local server may need that turned on, as with llama.cpp's --jinja.",
            first_line(&reply.text(), 200)
        )
        .into());
    }
    note("It calls a tool".into());
    agent.probe_results(reply).await.map_err(with_remedy)?;
    note("It accepts the tool's result".into());
    Ok(())
}

/// Adds a remedy to the errors whose own words have none.
fn with_remedy(error: TurnError) -> String {
    match error {
        TurnError::Model(ModelError::Retryable { .. }) => {
            format!("{error}\nTry again later, and check the network and the provider's status.")
        }
        TurnError::Model(ModelError::Overflow(_)) => {
            format!("{error}\nGive the model a larger window, or shorten AGENTS.md.")
        }
        TurnError::Model(ModelError::Setup(_) | ModelError::Unauthorized(_)) => error.to_string(),
        _ => format!("{error}\nTo see the whole request and answer, run PERI_LOG=peri.log peri doctor."),
    }
}
