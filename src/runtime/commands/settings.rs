//! `/set`, `/permissions` and `/trust`.

use std::path::Path;

use super::{Done, Name, split, usage};
use crate::output::revealed;
use crate::protocol::{Event, Level, Menu, MenuItem, Topic};
use crate::runtime::State;
use crate::settings::{Granted, nearest};
use crate::shell::unquote;

pub fn set(state: &State, arguments: &str) -> Done {
    let settings = &state.settings;
    let name = match arguments.split_once(|c: char| c == '=' || c.is_whitespace()) {
        Some((key, value)) => settings.set(key, value.trim().trim_start_matches('=').trim())?,
        None => arguments.to_lowercase(),
    };
    state.mcp.start(&settings.get().mcp_servers);
    state.tools.prepare_sandbox();
    let rows = settings.describe();
    let wanted = rows.iter().filter(|[key, ..]| name.is_empty() || *key == name);
    let lines: Vec<_> = wanted.map(|[key, value, source]| format!("{key} = {value}  ({source})")).collect();
    if lines.is_empty() {
        return Err(format!(
            "unknown setting `{name}`; did you mean `{}`?",
            nearest(&name, rows.iter().map(|[key, ..]| key.as_str()))
        )
        .into());
    }
    state.say(Level::Info, lines.join("\n"));
    Ok(())
}

pub fn set_mode(state: &State, mode: &str) -> Done {
    state.settings.set("approve", mode)?;
    state.tools.prepare_sandbox();
    Ok(())
}

pub fn permissions(state: &State, arguments: &str) -> Done {
    match split(arguments) {
        (verb, "") if verb.is_empty() => state.events.send(Event::Menu(rules_menu(state))),
        (verb, rule) if verb == "remove" && !rule.is_empty() => {
            let remove = |granted: &mut Granted| {
                [rule, unquote(rule)]
                    .iter()
                    .any(|rule| granted.rules.remove(*rule) | granted.calls.remove(*rule))
            };
            if !state.settings.revoke(remove)? {
                return Err(format!("`{rule}` is not a saved answer. A rule from a settings file is removed by editing that file.").into());
            }
            let rule = unquote(rule);
            state.say(Level::Info, format!("`{rule}` needs approval again."));
            state.events.send(Event::MenuUpdate(rules_menu(state)));
        }
        _ => return usage(Name::Permissions),
    }
    Ok(())
}

fn rules_menu(state: &State) -> Menu {
    let granted = &state.settings.get().granted;
    let saved = &granted.rules | &granted.calls;
    let item = |(list, rule, source): (&str, String, &str)| MenuItem {
        remove: (list == "allow" && saved.contains(&rule)).then(|| format!("/permissions remove {rule}")),
        columns: vec![list.into(), rule.clone(), source.into()],
        id: rule,
        ..MenuItem::default()
    };
    let items: Vec<_> = state.settings.rules().into_iter().map(item).collect();
    let hint = if items.is_empty() {
        "There are no rules. Answering \"always\" to a question adds one."
    } else {
        "/permissions remove RULE removes a saved answer."
    };
    Menu::new(Topic::Permissions, "Approval rules", hint, items)
}

/// Shown at the start, so that `/trust` accepts only what has been seen.
pub fn untrusted_warning(state: &State) -> Option<String> {
    let warning = |(path, settings): &(&Path, String)| {
        let settings = revealed(settings.trim());
        let path = path.display();
        // On a small screen, only the end of a long list is in view.
        let reminder = if settings.lines().count() > 8 {
            format!("\n/trust accepts these settings of {path}.")
        } else {
            String::new()
        };
        format!(
            "{path} has settings that are ignored until you accept them with /trust:\n{settings}{reminder}"
        )
    };
    let warnings: Vec<_> = state.settings.untrusted().iter().map(warning).collect();
    (!warnings.is_empty()).then(|| warnings.join("\n"))
}

pub fn trust(state: &State) -> Done {
    let settings: String = state.settings.untrusted().into_iter().map(|(_, settings)| settings).collect();
    if settings.is_empty() {
        return Err("this project has no settings that wait for your acceptance".into());
    }
    state.settings.trust()?;
    state.mcp.start(&state.settings.get().mcp_servers);
    state.say(
        Level::Info,
        format!("Accepted for this project, until they change:\n{}", revealed(settings.trim())),
    );
    Ok(())
}
