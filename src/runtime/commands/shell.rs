//! `/shell`.

use std::sync::Arc;

use super::{Done, Failure, Name, split, usage};
use crate::backend::ShellList;
use crate::protocol::{Event, Level, Menu, MenuItem, Topic};
use crate::runtime::State;
use crate::shell::{Shell, unquote};

const HINT: &str = "Choose with /shell use ID, PATH or NAME; /shell auto goes back to Automatic.";

pub async fn run(state: &Arc<State>, arguments: &str) -> Done {
    let chooser = state.tools.backend().shell_chooser()?;
    let which = match split(arguments) {
        (verb, "") if ["", "refresh", "list"].contains(&verb.as_str()) => return list(state).await,
        (verb, "") if verb == "use" || verb == "wsl" => return usage(Name::Shell),
        (verb, name) if verb == "wsl" => return open_distribution(state, unquote(name)).await,
        (verb, which) if verb == "use" => which,
        _ => arguments,
    };
    let shell = chooser.select(which).await?;
    state.say(Level::Info, format!("Commands now run in {}.", shell.describe()));
    Ok(())
}

fn item(shell: &Shell, selected: Option<&Shell>) -> MenuItem {
    let environment = shell.environment.to_string();
    let columns = [&shell.name, &shell.path, &environment, &shell.id].map(String::as_str);
    MenuItem {
        current: selected.is_some_and(|selected| selected.id == shell.id),
        ..MenuItem::new(&shell.id, columns, format!("/shell use {}", shell.id))
    }
}

/// Off the main thread, since a folder on PATH may be on a slow network drive.
pub async fn discover(state: &Arc<State>) -> Result<ShellList, Failure> {
    let state = state.clone();
    Ok(tokio::task::spawn_blocking(move || {
        state.tools.backend().shell_chooser().map(|chooser| chooser.discover())
    })
    .await??)
}

async fn list(state: &Arc<State>) -> Done {
    let chooser = state.tools.backend().shell_chooser()?;
    let ShellList { automatic, selected, shells } = discover(state).await?;
    let (name, path, environment) = match &automatic {
        Some(shell) => {
            (format!("Automatic ({})", shell.name), shell.path.as_str(), shell.environment.to_string())
        }
        None => ("Automatic".into(), "no shell found", String::new()),
    };
    let first = MenuItem {
        current: selected.is_none(),
        ..MenuItem::new("auto", [&name, path, &environment, "auto"], "/shell auto".into())
    };
    let items =
        [first].into_iter().chain(shells.iter().map(|shell| item(shell, selected.as_ref()))).collect();
    let mut menu = Menu { loading: chooser.wsl.is_some(), ..Menu::new(Topic::Shells, "Shell", HINT, items) };
    state.events.send(Event::Menu(menu.clone()));
    let Some(wsl) = &chooser.wsl else { return Ok(()) };
    match wsl.list().await {
        Ok(names) => {
            let distribution = |name: &String| {
                MenuItem::new(
                    format!("wsl:{name}"),
                    [name, "(choose a shell inside)", "WSL", ""],
                    format!("/shell wsl \"{name}\""),
                )
            };
            menu.items.extend(names.iter().map(distribution));
            menu.hint +=
                if names.is_empty() { "" } else { " /shell wsl NAME lists a distribution's shells." };
        }
        Err(error) => menu.error = Some(error.to_string()),
    }
    state.events.send(Event::MenuUpdate(Menu { loading: false, ..menu }));
    Ok(())
}

async fn open_distribution(state: &State, name: &str) -> Done {
    let chooser = state.tools.backend().shell_chooser()?;
    let mut menu = Menu {
        loading: true,
        back: Some("/shell".into()),
        ..Menu::new(Topic::Shells, format!("Shells in {name}"), HINT, Vec::new())
    };
    state.events.send(Event::Menu(menu.clone()));
    match chooser.open_distribution(name).await {
        Ok(distribution) => {
            menu.items =
                distribution.shells.iter().map(|shell| item(shell, chooser.shell().ok().as_ref())).collect()
        }
        Err(error) => menu.error = Some(error.to_string()),
    }
    state.events.send(Event::MenuUpdate(Menu { loading: false, ..menu }));
    Ok(())
}

pub fn choices(state: &State) -> Vec<(String, String)> {
    let Ok(chooser) = state.tools.backend().shell_chooser() else { return Vec::new() };
    let shells =
        chooser.last_discovered().into_iter().map(|shell| (format!("use {}", shell.id), shell.describe()));
    shells
        .chain([
            ("auto".into(), "Go back to Automatic".into()),
            ("refresh".into(), "Look for shells again".into()),
        ])
        .collect()
}
