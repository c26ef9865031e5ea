//! Keeps the manual in step with the code.

use std::collections::{BTreeMap, BTreeSet};

use periwinkle::runtime::COMMANDS;
use periwinkle::settings::{KEYS, Settings};

use crate::support::*;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("docs/{name}.md")).unwrap()
}

/// The rows of the table whose heading starts with `heading`.
fn table(name: &str, heading: &str) -> Vec<String> {
    page(name)
        .lines()
        .skip_while(|line| !line.starts_with(heading))
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .map(str::to_owned)
        .collect()
}

fn yes(is_so: bool) -> &'static str {
    if is_so { "yes" } else { "" }
}

#[test]
fn the_table_of_settings() {
    let defaults = serde_json::json!(Settings::default());
    assert_eq!(defaults.as_object().unwrap().len(), KEYS.len());
    let row = |key: &periwinkle::settings::Key| {
        let default =
            if defaults[key.name].is_null() { String::new() } else { format!("`{}`", defaults[key.name]) };
        format!("| `{}` | {default} | {} | {} |", key.name, yes(key.needs_trust), key.help)
    };
    assert_eq!(table("settings", "| key |"), KEYS.iter().map(row).collect::<Vec<_>>());
}

#[test]
fn the_tables_of_commands_and_keys() {
    let row = |command: &periwinkle::runtime::Command| {
        let usage = format!("/{} {}", command.name, command.arguments.replace('|', "\\|"));
        format!("| `{}` | {} | {} |", usage.trim(), yes(command.at_once), command.help)
    };
    assert_eq!(table("keys", "| command | at once"), COMMANDS.iter().map(row).collect::<Vec<_>>());
    let keys = periwinkle::tui::KEY_HELP.lines().map(|line| format!("| {} |", line.replace("  ", " | ")));
    assert_eq!(table("keys", "| key |"), keys.collect::<Vec<_>>());
}

#[test]
fn the_examples_of_settings_are_valid() {
    for name in ["settings", "approvals", "mcp", "models"] {
        // As a project's file they are checked, but no server in them is started.
        let scene = Scene::new();
        scene.write(
            ".periwinkle/settings.toml",
            page(name).split("```toml").nth(1).unwrap().split("```").next().unwrap(),
        );
        has!(scene.plain(""), "/trust");
    }
}

#[test]
fn modules_use_only_their_own_layer_and_those_below_with_no_cycle() {
    let rows = table("architecture", "| modules |");
    let layer = |module: &str| {
        rows.iter().position(|row| row.split('|').nth(1).unwrap().contains(&format!("`{module}`")))
    };
    let mut uses = BTreeMap::<String, BTreeSet<String>>::new();
    for file in ignore::Walk::new("src")
        .flatten()
        .filter(|file| file.path().extension().is_some_and(|extension| extension == "rs"))
    {
        let module =
            std::path::Path::new(file.path().iter().nth(1).unwrap()).file_stem().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(file.path()).unwrap();
        let paths = text.split("crate::").skip(1).map(|rest| {
            rest.strip_prefix('{')
                .and_then(|list| list.split('}').next())
                .unwrap_or(rest.split(|c: char| !c.is_alphabetic()).next().unwrap())
        });
        let used =
            paths.flat_map(|names| names.split(", ")).filter(|used| *used != module && layer(used).is_some());
        uses.entry(module.to_owned()).or_default().extend(used.map(str::to_owned));
    }
    uses.retain(|module, _| module != "lib" && module != "main");
    for (module, used) in &uses {
        assert!(
            layer(module).is_some() && used.iter().all(|used| layer(used) >= layer(module)),
            "{module} uses {used:?}"
        );
    }
    assert_no_cycle(uses);
}

#[test]
fn the_parts_of_the_tui_are_layered_too() {
    let rows = table("architecture", "| parts of the TUI |");
    let layer = |part: &str| {
        rows.iter().position(|row| row.split('|').nth(1).unwrap().contains(&format!("`{part}`")))
    };
    let mut uses = BTreeMap::<String, BTreeSet<String>>::new();
    for file in ignore::Walk::new("src/tui").flatten().filter(|file| file.path().is_file()) {
        let part =
            std::path::Path::new(file.path().iter().nth(2).unwrap()).file_stem().unwrap().to_str().unwrap();
        if ["mod", "tests"].contains(&part) {
            continue;
        }
        let text = std::fs::read_to_string(file.path()).unwrap();
        // A part names another only by its full path, which is what this test follows.
        let is_top = file.depth() == 1 || file.file_name() == "mod.rs";
        let code = text.split("mod tests {").next().unwrap();
        assert!(!code.contains(if is_top { "super::" } else { "super::super" }), "{}", file.path().display());
        let named = code.split("crate::tui::").skip(1).map(|rest| rest.split([':', ';']).next().unwrap());
        uses.entry(part.to_owned())
            .or_default()
            .extend(named.filter(|used| *used != part).map(str::to_owned));
    }
    for (part, used) in &uses {
        assert!(
            layer(part).is_some() && used.iter().all(|used| layer(used) >= layer(part)),
            "{part} uses {used:?}"
        );
    }
    assert_no_cycle(uses);
}

fn assert_no_cycle(mut uses: BTreeMap<String, BTreeSet<String>>) {
    while let Some(leaf) = uses
        .iter()
        .find(|(_, used)| used.iter().all(|used| !uses.contains_key(used)))
        .map(|(module, _)| module.clone())
    {
        uses.remove(&leaf);
    }
    assert_eq!(uses, BTreeMap::new());
}
