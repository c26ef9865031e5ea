//! One runtime's settings: their sources, and the result of laying those over each other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use toml::{Table, Value};

use super::project::Grants;
use super::{KEYS, Places, Settings, SettingsError, layer};
use crate::files;

pub struct SettingsStore {
    user_file: PathBuf,
    project_file: PathBuf,
    grants_file: PathBuf,
    project_name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    user: Table,
    project: Table,
    grants: Grants,
    this_run: Table,
    merged: Arc<Settings>,
}

fn settings_file(folder: &Path) -> PathBuf {
    files::find(folder, "settings.toml").unwrap_or_else(|| folder.join("settings.toml"))
}

impl SettingsStore {
    /// `project_name` identifies the workspace, with its host if that is remote.
    pub fn load(
        places: &Places,
        folder: &Path,
        project_name: &str,
        flags: &[(String, String)],
    ) -> Result<Self, SettingsError> {
        let (user_file, project_file) =
            (settings_file(&places.config), settings_file(&folder.join(".periwinkle")));
        let grants_file = places.grants(project_name);
        let mut state = State {
            user: layer::read_file(&user_file)?,
            project: layer::read_file(&project_file)?,
            grants: Grants::read(&grants_file, project_name)?,
            ..State::default()
        };
        for (key, text) in flags {
            overlay(&mut state.this_run, &Table::from_iter([layer::typed(key, text)?]));
        }
        state.merge();
        Ok(Self {
            user_file,
            project_file,
            grants_file,
            project_name: project_name.to_owned(),
            state: Mutex::new(state),
        })
    }

    pub fn get(&self) -> Arc<Settings> {
        self.state.lock().merged.clone()
    }

    /// Changes a setting for this run, and returns its proper name.
    pub fn set(&self, key: &str, text: &str) -> Result<String, SettingsError> {
        let (name, value) = layer::typed(key, text)?;
        let mut state = self.state.lock();
        state.this_run.insert(name.clone(), value);
        state.merge();
        Ok(name)
    }

    /// Each setting's name, value and source.
    pub fn describe(&self) -> Vec<[String; 3]> {
        let state = self.state.lock();
        let (values, layers) = (Table::try_from(&*state.merged).unwrap_or_default(), state.layers());
        let describe = |name: &str| {
            let value = match values.get(name) {
                // Their values may hold tokens.
                Some(Value::Table(servers)) => {
                    Value::from(servers.keys().cloned().collect::<Vec<_>>()).to_string()
                }
                value => value.map_or("(not set)".into(), Value::to_string),
            };
            let source = layers.iter().rev().find(|(_, layer)| layer.contains_key(name));
            [name.to_owned(), value, source.map_or("default", |(source, _)| source).to_owned()]
        };
        KEYS.iter().map(|key| describe(key.name)).collect()
    }

    /// Uses a model from now on, and saves it in the user's file, keeping the comments there.
    pub fn choose_model(&self, model: &str, base_url: Option<&str>) -> Result<(), SettingsError> {
        let entries = [("model", Some(model)), ("base-url", base_url)];
        let mut state = self.state.lock();
        // An empty address hides one from a file, which was meant for another model.
        state.this_run.extend(entries.map(|(key, value)| (key.to_owned(), value.unwrap_or_default().into())));
        state.merge();
        let unsaved = |source| SettingsError::Save { path: self.user_file.clone(), source };
        let text = layer::read_text(&self.user_file)?;
        let mut document: toml_edit::DocumentMut =
            text.parse().map_err(|error| unsaved(std::io::Error::other(error)))?;
        for (key, value) in entries {
            let spelled = document
                .iter()
                .map(|(name, _)| name)
                .find(|name| layer::canonical_name(name) == key)
                .unwrap_or(key)
                .to_owned();
            match (document.get_mut(&spelled).and_then(toml_edit::Item::as_value_mut), value) {
                (Some(old), value) => {
                    let comments = old.decor().clone();
                    *old = value.unwrap_or_default().into();
                    *old.decor_mut() = comments;
                }
                (None, Some(value)) => document[key] = toml_edit::value(value),
                (None, None) => {}
            }
        }
        files::replace(&self.user_file, &document.to_string()).map_err(unsaved)
    }

    /// The project's file and those of its settings that wait for the user's acceptance, if any do.
    pub fn untrusted(&self) -> Option<(&Path, String)> {
        let state = self.state.lock();
        (!state.is_trusted()).then(|| (self.project_file.as_path(), state.needing_trust().to_string()))
    }

    pub fn trust(&self) -> Result<(), SettingsError> {
        let accepted = self.state.lock().needing_trust();
        self.change_grants(|grants| grants.trusted = accepted)
    }

    pub fn saved_rules(&self) -> Vec<String> {
        self.state.lock().grants.allow.clone()
    }

    pub fn save_rules(&self, rules: &[String]) -> Result<(), SettingsError> {
        self.change_grants(|grants| {
            grants.allow.retain(|rule| !rules.contains(rule));
            grants.allow.extend_from_slice(rules);
        })
    }

    pub fn remove_rule(&self, rule: &str) -> Result<(), SettingsError> {
        self.change_grants(|grants| grants.allow.retain(|saved| saved != rule))
    }

    /// Every rule's list (`allow` or `deny`), text and source.
    pub fn rules(&self) -> Vec<(&'static str, String, &'static str)> {
        let mut rules = Vec::new();
        for (source, layer) in self.state.lock().layers() {
            for list in ["allow", "deny"] {
                let texts =
                    layer.get(list).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
                rules.extend(texts.map(|text| (list, text.to_owned(), source)));
            }
        }
        rules
    }

    /// Reads the file afresh, since another peri may have added to it.
    fn change_grants(&self, change: impl FnOnce(&mut Grants)) -> Result<(), SettingsError> {
        let mut state = self.state.lock();
        state.grants = Grants::read(&self.grants_file, &self.project_name)?;
        change(&mut state.grants);
        state.merge();
        state.grants.save(&self.grants_file)
    }
}

impl State {
    fn needing_trust(&self) -> Table {
        let mut table = self.project.clone();
        let tightens = |name: &str, value: &Value| name == "approve" && value.as_str() == Some("ask");
        table.retain(|name, value| {
            KEYS.iter().any(|key| key.name == name && key.needs_trust) && !tightens(name, value)
        });
        table
    }

    fn is_trusted(&self) -> bool {
        let needed = self.needing_trust();
        needed.is_empty() || needed == self.grants.trusted
    }

    fn layers(&self) -> [(&'static str, Table); 4] {
        let mut project = self.project.clone();
        if !self.is_trusted() {
            let held_back = self.needing_trust();
            project.retain(|name, _| !held_back.contains_key(name));
        }
        let mut saved = Table::new();
        if !self.grants.allow.is_empty() {
            saved.insert("allow".into(), self.grants.allow.clone().into());
        }
        [
            ("user settings", self.user.clone()),
            ("project settings", project),
            ("saved answers", saved),
            ("this run", self.this_run.clone()),
        ]
    }

    fn merge(&mut self) {
        let mut merged = Table::new();
        for (_, layer) in self.layers() {
            // An address belongs to the model that it was given with. Another provider's key must not go there.
            let provider =
                |table: &Table| Some(table.get("model")?.as_str()?.split_once('/')?.0.to_lowercase());
            if provider(&layer).is_some_and(|new| new != provider(&merged).unwrap_or("compat".into())) {
                merged.remove("base-url");
            }
            overlay(&mut merged, &layer);
        }
        // Every entry was checked as it was read.
        let mut settings: Settings = merged.try_into().unwrap_or_default();
        settings.base_url.take_if(|url| url.is_empty());
        self.merged = Arc::new(settings);
    }
}

/// Lists and tables add up, so that a later source cannot drop a `deny` rule.
fn overlay(base: &mut Table, layer: &Table) {
    for (name, value) in layer.clone() {
        match (base.get_mut(&name), value) {
            (Some(Value::Array(old)), Value::Array(new)) => old.extend(new),
            (Some(Value::Table(old)), Value::Table(new)) => old.extend(new),
            (_, value) => drop(base.insert(name, value)),
        }
    }
}
