//! `/model`.

use super::Done;
use super::login::{ask_for_key, key_note, key_source};
use crate::model::{ModelError, Provider, providers};
use crate::protocol::{Event, Level, Menu, MenuItem, Topic};
use crate::runtime::State;
use crate::settings::Settings;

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
                    choice.provider = Some(provider);
                    choice.name = Some(name).filter(|name| !name.is_empty());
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
        state.events.send(Event::Menu(providers_menu(state)));
        return Ok(());
    };
    let provider = Provider::named(provider)?;
    let model = format!("{}/{}", provider.name, choice.name.unwrap_or("NAME"));
    let chosen = state.settings.with_model(&model, choice.url);
    if matches!(state.models.check(&chosen), Err(ModelError::NoKey(_))) && state.can_ask_for_key() {
        ask_for_key(state, &provider).await?;
    }
    if choice.name.is_none() {
        list_models(state, provider, &chosen).await;
        return Ok(());
    }
    state.models.check(&chosen)?;
    state.usage.send_modify(|usage| usage.context_window = None);
    match state.settings.choose_model(&model, chosen.base_url.as_deref()) {
        Ok(()) => state.say(Level::Info, format!("The model is now {model}.")),
        Err(error) => state.say(Level::Warning, format!("The model is {model} for this run only: {error}")),
    }
    Ok(())
}

fn current_provider(state: &State) -> Option<&'static str> {
    Some(Provider::parse(state.settings.get().model.as_deref()?).ok()?.0.name)
}

/// Providers that have a key come first, then those that need none.
pub fn providers_menu(state: &State) -> Menu {
    let mut providers: Vec<_> =
        providers().into_iter().map(|provider| (provider, key_source(state, &provider))).collect();
    providers.sort_by_key(|(provider, source)| (source.is_none(), source.is_none() && provider.needs_key));
    let current = current_provider(state);
    let item = |(provider, source): &(Provider, _)| MenuItem {
        current: current == Some(provider.name),
        ..MenuItem::new(
            provider.name,
            [provider.name, &key_note(provider, *source)],
            format!("/model {}", provider.name),
        )
    };
    let hint = "/model PROVIDER lists its models; /model PROVIDER/NAME chooses one.";
    Menu {
        typed: Some("/model ".into()),
        ..Menu::new(Topic::Models, "Provider", hint, providers.iter().map(item).collect())
    }
}

/// `settings` are those that would be in force with this provider.
async fn list_models(state: &State, provider: Provider, settings: &Settings) {
    let url = settings.base_url.as_deref();
    let name = provider.name;
    let current = state.settings.get().model.clone();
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
        return state.events.send(Event::Menu(menu));
    }
    state.events.send(Event::Menu(Menu { loading: true, ..menu.clone() }));
    match state.models.list(provider, settings).await {
        Ok(mut served) => {
            // A provider also lists models that cannot chat, so those known to call tools come first.
            served.sort_by_cached_key(|model| {
                (!menu.items.iter().any(|known| known.id == *model), model.clone())
            });
            menu.items = served.iter().map(item).collect();
        }
        Err(error) => menu.error = Some(error.to_string()),
    }
    state.events.send(Event::MenuUpdate(menu));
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
            .map(|provider| (format!("{}/", provider.name), key_note(provider, key_source(state, provider))))
            .collect(),
    }
}

/// The models that are known and have a key, as `PROVIDER/NAME`. No server is asked.
pub fn usable_models(state: &State) -> Vec<String> {
    let has_key = providers().into_iter().filter(|provider| key_source(state, provider).is_some());
    let models = |provider: Provider| {
        provider.catalogued().into_iter().map(move |model| format!("{}/{model}", provider.name))
    };
    has_key.flat_map(models).collect()
}
