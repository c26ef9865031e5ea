//! `/model`.

use super::Done;
use crate::model::{Provider, providers};
use crate::protocol::{Event, Level, Menu, MenuItem, Topic};
use crate::runtime::State;

/// The arguments, in any order: `PROVIDER[/NAME]`, a URL, and a name on its own.
#[derive(Default)]
pub struct Choice<'a> {
    provider: Option<&'a str>,
    pub name: Option<&'a str>,
    url: Option<&'a str>,
}

impl<'a> Choice<'a> {
    pub fn parse(arguments: &'a str) -> Self {
        let mut choice = Self::default();
        for word in arguments.split_whitespace() {
            match (choice.provider, word.split_once('/')) {
                _ if word.contains("://") => choice.url = Some(word),
                (Some(_), _) => choice.name = Some(word),
                (None, Some((provider, name))) => {
                    (choice.provider, choice.name) =
                        (Some(provider), Some(name).filter(|name| !name.is_empty()))
                }
                (None, None) => choice.provider = Some(word),
            }
        }
        choice
    }
}

pub async fn run(state: &State, arguments: &str) -> Done {
    let choice = Choice::parse(arguments);
    let Some(provider) = choice.provider.or(choice.url.map(|_| "compat")) else {
        state.events().send(Event::Menu(providers_menu(state)));
        return Ok(());
    };
    let (provider, settings) = (Provider::named(provider)?, state.settings().get());
    // The address in use stays only with its own provider.
    let stays = current_provider(state).map_or(provider.is_compat(), |current| current == provider.name);
    let url = choice.url.or(settings.base_url.as_deref().filter(|_| stays));
    let Some(name) = choice.name else {
        list_models(state, &provider, url).await;
        return Ok(());
    };
    let model = format!("{}/{name}", provider.name);
    state.models.check(Some(&model), url)?;
    state.usage.send_modify(|usage| usage.context_window = None);
    match state.settings().choose_model(&model, url) {
        Ok(()) => state.say(Level::Info, format!("The model is now {model}.")),
        Err(error) => state.say(Level::Warning, format!("The model is {model} for this run only: {error}")),
    }
    Ok(())
}

fn current_provider(state: &State) -> Option<&'static str> {
    Some(Provider::parse(state.settings().get().model.as_deref()?).ok()?.0.name)
}

fn key_note(state: &State, provider: &Provider) -> String {
    match (state.models.has_key(provider), provider.needs_key) {
        _ if provider.is_compat() => "any Chat Completions server, by its URL".into(),
        (true, _) => format!("{} is set", provider.key_variable),
        (false, true) => format!("set {}", provider.key_variable),
        (false, false) => "local, no key needed".into(),
    }
}

pub fn providers_menu(state: &State) -> Menu {
    let mut providers = providers();
    providers.sort_by_key(|provider| !state.models.has_key(provider));
    let current = current_provider(state);
    let item = |provider: &Provider| MenuItem {
        current: current == Some(provider.name),
        ..MenuItem::new(
            provider.name,
            [provider.name, &key_note(state, provider)],
            format!("/model {}", provider.name),
        )
    };
    let hint = "/model PROVIDER lists its models; /model PROVIDER/NAME chooses one.";
    Menu {
        typed: Some("/model ".into()),
        ..Menu::new(Topic::Models, "Provider", hint, providers.iter().map(item).collect())
    }
}

async fn list_models(state: &State, provider: &Provider, url: Option<&str>) {
    let (name, current) = (provider.name, state.settings().get().model.clone());
    let command = format!("/model {name} {}", url.map(|url| format!("{url} ")).unwrap_or_default());
    let item = |model: &String| MenuItem {
        current: current == Some(format!("{name}/{model}")),
        ..MenuItem::new(model, [model], format!("{command}{model}"))
    };
    let mut menu = Menu {
        typed: Some(command.clone()),
        back: Some("/model".into()),
        ..Menu::new(
            Topic::Models,
            format!("Models of {name}"),
            &format!("Choose with /model {name}/NAME."),
            provider.catalogued().iter().map(item).collect(),
        )
    };
    if provider.is_compat() && url.is_none() {
        menu.hint =
            "Type the server's URL, such as http://localhost:8080/v1, here or after /model compat.".into();
        return state.events().send(Event::Menu(menu));
    }
    state.events().send(Event::Menu(Menu { loading: true, ..menu.clone() }));
    match state.models.list(provider, url).await {
        Ok(mut served) => {
            // A provider also lists models that cannot chat, so those known to call tools come first.
            served.sort_by_cached_key(|model| {
                (!menu.items.iter().any(|known| known.id == *model), model.clone())
            });
            menu.items = served.iter().map(item).collect();
        }
        Err(error) => menu.error = Some(state.tools.services.secrets.mask(error.to_string())),
    }
    state.events().send(Event::MenuUpdate(menu));
}

pub fn choices(state: &State, line: &str) -> Vec<(String, String)> {
    match line.split_once(' ').and_then(|(_, typed)| Provider::named(typed.split_once('/')?.0).ok()) {
        Some(provider) => provider
            .catalogued()
            .into_iter()
            .map(|model| (format!("{}/{model}", provider.name), String::new()))
            .collect(),
        None => providers()
            .iter()
            .map(|provider| (format!("{}/", provider.name), key_note(state, provider)))
            .collect(),
    }
}
