//! `/sandbox`.

use std::path::PathBuf;

use super::{Done, Name, split, usage};
use crate::protocol::{ApprovalMode, Event, Level, Menu, MenuItem, SandboxState, Topic};
use crate::runtime::State;
use crate::settings::{Granted, Scope};
use crate::shell::unquote;

/// The name by which the answer about `.env` is removed.
const SECRETS: &str = "secrets";

pub async fn run(state: &State, arguments: &str) -> Done {
    match split(arguments) {
        (verb, "") if verb.is_empty() => {
            state.tools.has_sandbox().await;
            state.say(Level::Info, describe(state));
            match grants_menu(state) {
                menu if menu.items.is_empty() => state.say(Level::Info, menu.hint),
                menu => state.events.send(Event::Menu(menu)),
            }
        }
        (verb, grant) if verb == "remove" && !grant.is_empty() => {
            let grant = unquote(grant);
            let remove = |granted: &mut Granted| {
                granted.hosts.remove(grant)
                    | granted.outside.remove(grant)
                    | (grant == SECRETS && granted.loads_secrets.take().is_some())
            };
            if !state.settings.revoke(remove)? {
                return Err(format!("`{grant}` is not an answer of yours. /sandbox lists them; a setting is removed by editing its file.").into());
            }
            state.say(Level::Info, format!("`{grant}` is asked about again."));
            state.events.send(Event::MenuUpdate(grants_menu(state)));
        }
        _ => return usage(Name::Sandbox),
    }
    Ok(())
}

fn describe(state: &State) -> String {
    let mode = state.settings.get().approve;
    if let SandboxState::Unavailable(reason) = state.sandbox.state() {
        return format!("There is no sandbox: {reason}.");
    } else if mode != ApprovalMode::Auto {
        return format!(
            "The mode is `{}`, so commands run outside the sandbox. /set approve auto turns it on.",
            mode.name()
        );
    }
    let home = std::env::home_dir().unwrap_or_default();
    let shown = |path: &PathBuf| {
        path.strip_prefix(&home)
            .map_or_else(|_| path.display().to_string(), |rest| format!("~/{}", rest.display()))
    };
    let mut lines = vec!["The model's commands run in the sandbox.".to_owned()];
    for (access, paths) in state.sandbox.describe().into_iter().filter(|(_, paths)| !paths.is_empty()) {
        lines.push(format!("{access}: {}", paths.iter().map(shown).collect::<Vec<_>>().join(", ")));
    }
    let variables = state.sandbox.withheld_variables();
    lines.extend((!variables.is_empty()).then(|| format!("Withheld variables: {}", variables.join(", "))));
    lines.push("Ordinary configuration in your home folder can be read too, and nothing else. Other hosts and your own ports ask.".into());
    lines.join("\n")
}

/// Each grant's kind, name and source, and whether `/sandbox remove` can take it back.
fn grants(state: &State) -> Vec<([String; 3], bool)> {
    let mut rows = Vec::new();
    for (scope, source) in [(Scope::Project, "this project"), (Scope::Run, "this run")] {
        let Granted { hosts, outside, loads_secrets, .. } = state.settings.granted(scope);
        let secrets =
            loads_secrets.map(|loads| (if loads { "loads" } else { "withholds" }, SECRETS.to_owned()));
        let named = hosts
            .into_iter()
            .map(|host| ("connects", host))
            .chain(outside.into_iter().map(|rule| ("outside", rule)));
        rows.extend(named.chain(secrets).map(|(kind, name)| ([kind.into(), name, source.into()], true)));
    }
    rows.extend(
        state
            .settings
            .get()
            .sandbox_hosts
            .iter()
            .map(|host| (["connects".into(), host.clone(), "sandbox-hosts".into()], false)),
    );
    rows
}

pub fn choices(state: &State) -> Vec<(String, String)> {
    let removable = grants(state).into_iter().filter(|(_, is_removable)| *is_removable);
    removable.map(|([kind, name, _], _)| (format!("remove {name}"), kind)).collect()
}

fn grants_menu(state: &State) -> Menu {
    let item = |(columns, is_removable): ([String; 3], bool)| MenuItem {
        id: columns.join(" "),
        remove: is_removable.then(|| format!("/sandbox remove {}", columns[1])),
        columns: columns.into(),
        ..MenuItem::default()
    };
    let items: Vec<_> = grants(state).into_iter().map(item).collect();
    let hint = if items.is_empty() {
        "Nothing more has been granted."
    } else {
        "/sandbox remove NAME takes an answer back."
    };
    Menu::new(Topic::Sandbox, "Granted to the sandbox", hint, items)
}
