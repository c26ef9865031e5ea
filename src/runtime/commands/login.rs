//! `/login`.

use super::{Done, Name, split, usage};
use crate::model::{KeySource, Provider, providers};
use crate::protocol::{Event, Level, Menu, MenuItem, Topic};
use crate::runtime::State;

pub async fn run(state: &State, arguments: &str) -> Done {
    match split(arguments) {
        (name, "") if name.is_empty() => state.events.send(Event::Menu(menu(state))),
        (verb, name) if verb == "remove" && !name.is_empty() => {
            let provider = Provider::named(name)?;
            state.models.log_out(&provider).await?;
            state.say(Level::Info, format!("The saved key for {} has been removed.", provider.name));
            state.events.send(Event::MenuUpdate(menu(state)));
        }
        (name, "") if name != "remove" => ask_for_key(state, &Provider::named(&name)?).await?,
        _ => return usage(Name::Login),
    }
    Ok(())
}

/// Asks for the provider's key and saves it.
pub async fn ask_for_key(state: &State, provider: &Provider) -> Done {
    if state.is_in_editor() {
        return Err("a key cannot be typed unseen here. Run peri in a terminal, and use /login there.".into());
    }
    let name = provider.name;
    let key = state.key_prompt.ask(format!("Key for {name}"), &state.events).await;
    let key = key.ok_or_else(|| format!("no key was saved for {name}"))?;
    let file = state.models.log_in(provider, &key).await?;
    state.say(
        Level::Info,
        format!("The key for {name} is saved in {}, which only you can read.", file.display()),
    );
    if let Some(source) = key_source(state, provider).filter(|source| *source != KeySource::Saved) {
        state.say(Level::Warning, format!("It is not in use, because {source} comes first."));
    }
    Ok(())
}

/// Where the provider's key would come from, if it were chosen.
pub fn key_source(state: &State, provider: &Provider) -> Option<KeySource> {
    let settings = state.settings.with_model(&format!("{}/", provider.name), None);
    state.models.keys().source(provider, &settings).ok()?
}

/// A few words on the provider's key, for a menu.
pub fn key_note(provider: &Provider, source: Option<KeySource>) -> String {
    match source {
        _ if provider.is_compat() => "any Chat Completions server, by its URL".into(),
        Some(KeySource::Variable(name)) => format!("{name} is set"),
        Some(KeySource::Saved) => "its key is saved".into(),
        Some(KeySource::Command) => "its key comes from key-command".into(),
        None if provider.needs_key => format!("enter a key, or set {}", provider.key_variable),
        None => "local, no key needed".into(),
    }
}

fn menu(state: &State) -> Menu {
    let item = |provider: &Provider| {
        let name = provider.name;
        let note = key_note(provider, key_source(state, provider));
        MenuItem {
            remove: state.models.keys().is_saved(provider).then(|| format!("/login remove {name}")),
            ..MenuItem::new(name, [name, &note], format!("/login {name}"))
        }
    };
    let hint = "/login PROVIDER asks for its key; /login remove PROVIDER forgets a saved one.";
    Menu::new(Topic::Logins, "Log in to", hint, providers().iter().map(item).collect())
}

pub fn choices(state: &State) -> Vec<(String, String)> {
    let choice =
        |provider: &Provider| (provider.name.to_owned(), key_note(provider, key_source(state, provider)));
    providers().iter().map(choice).collect()
}
