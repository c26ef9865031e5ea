//! One runtime's settings: their sources, and the result of laying those over each other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use toml::{Table, Value};

use super::project::{Granted, Grants, Scope};
use super::{KEYS, Places, Settings, SettingsError, layer, mcp_servers, merge, user_file};
use crate::files;

/// Holds every layer of settings and the merged result. From weakest to strongest: the user's file, the
/// project's file, then flags and changes made in this run.
pub struct SettingsStore {
    user_file: PathBuf,
    project_file: PathBuf,
    servers_file: PathBuf,
    problems: Vec<String>,
    grants_file: PathBuf,
    project_name: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    user: Table,
    project: Table,
    /// From the project's `.mcp.json`.
    servers: Table,
    grants: Grants,
    /// The flags, then one layer for each change made since.
    this_run: Vec<Table>,
    granted_for_run: Granted,
    merged: watch::Sender<Arc<Settings>>,
}

fn settings_file(folder: &Path) -> PathBuf {
    files::find(folder, "settings.toml").unwrap_or_else(|| folder.join("settings.toml"))
}

impl SettingsStore {
    /// Reads and validates every layer. `project_name` identifies the workspace, including the host of a
    /// remote one.
    pub fn load(
        places: &Places,
        folder: &Path,
        project_name: &str,
        flags: &[(String, String)],
    ) -> Result<Self, SettingsError> {
        let user_file = settings_file(&places.config);
        let project_file = settings_file(&folder.join(".periwinkle"));
        let grants_file = places.grants(project_name);
        let servers_file = files::find(folder, ".mcp.json");
        let (servers, problems) = servers_file.as_deref().map(mcp_servers::read_json).unwrap_or_default();
        let mut state = State {
            servers,
            user: layer::read_file(&user_file)?,
            project: layer::read_file(&project_file)?,
            grants: Grants::read(&grants_file, project_name)?,
            ..State::default()
        };
        let mut from_flags = Table::new();
        for (key, text) in flags {
            let (name, value) = layer::parse_value(key, text)?;
            merge::overlay(&mut from_flags, &name, value);
        }
        state.this_run.push(from_flags);
        state.merge();
        Ok(Self {
            user_file,
            project_file,
            servers_file: servers_file.unwrap_or_default(),
            problems,
            grants_file,
            project_name: project_name.to_owned(),
            state: Mutex::new(state),
        })
    }

    pub fn reload_user_file(&self) -> Result<(), SettingsError> {
        let mut state = self.state.lock();
        state.user = layer::read_file(&self.user_file)?;
        state.merge();
        Ok(())
    }

    /// Returns a snapshot of the merged settings, which later changes do not affect.
    pub fn get(&self) -> Arc<Settings> {
        self.state.lock().merged.borrow().clone()
    }

    /// Changes whenever a setting or a grant may have.
    pub fn changes(&self) -> watch::Receiver<Arc<Settings>> {
        self.state.lock().merged.subscribe()
    }

    /// Changes a setting for this run, and returns its proper name. A list adds to the earlier ones; an empty list
    /// takes back what this run has added.
    pub fn set(&self, key: &str, text: &str) -> Result<String, SettingsError> {
        let (name, value) = layer::parse_value(key, text)?;
        let mut state = self.state.lock();
        if value.as_array().is_some_and(Vec::is_empty) {
            for layer in &mut state.this_run {
                layer.remove(&name);
            }
        }
        state.this_run.push(Table::from_iter([(name.clone(), value)]));
        state.merge();
        Ok(name)
    }

    /// Each setting's name, value and source.
    pub fn describe(&self) -> Vec<[String; 3]> {
        let state = self.state.lock();
        let values = Table::try_from(&**state.merged.borrow()).unwrap_or_default();
        let layers = state.layers();
        let describe = |name: &str| {
            let value = match values.get(name) {
                // The values of headers and MCP servers may hold tokens.
                Some(Value::Table(table)) if !table.is_empty() => {
                    Value::from(table.keys().cloned().collect::<Vec<_>>()).to_string()
                }
                Some(Value::String(url)) if name == "base-url" => {
                    Value::from(without_credentials(url)).to_string()
                }
                value => value.map_or("(not set)".into(), Value::to_string),
            };
            let source = layers.iter().rev().find(|(_, layer)| layer.contains_key(name));
            [name.to_owned(), value, source.map_or("default", |(source, _)| source).to_owned()]
        };
        KEYS.iter().map(|key| describe(key.name)).collect()
    }

    /// The settings that would be in force after `choose_model`.
    pub fn with_model(&self, model: &str, base_url: Option<&str>) -> Settings {
        let layers = self.state.lock().layers();
        let choice = model_layer(model, base_url);
        merge::merge(layers.iter().map(|(_, layer)| layer).chain([&choice]))
    }

    /// Uses a model from now on, and saves the choice in the user's file. If saving fails, the choice still
    /// holds for this run.
    pub fn choose_model(&self, model: &str, base_url: Option<&str>) -> Result<(), SettingsError> {
        let mut state = self.state.lock();
        state.this_run.push(model_layer(model, base_url));
        state.merge();
        let first_provider = state.layers().iter().find_map(|(_, layer)| merge::provider(layer));
        user_file::save_model(&self.user_file, model, base_url, first_provider)
    }

    /// What was skipped in the project's `.mcp.json`, which is not peri's alone and so never stops it.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }

    /// Each of the project's files with settings that await the user's trust, and those as TOML.
    pub fn untrusted(&self) -> Vec<(&Path, String)> {
        let state = self.state.lock();
        let own =
            (!state.is_trusted()).then(|| (self.project_file.as_path(), state.needing_trust().to_string()));
        let servers =
            (!state.trusts_servers()).then(|| (self.servers_file.as_path(), state.servers.to_string()));
        own.into_iter().chain(servers).collect()
    }

    /// Accepts and saves the project's settings as loaded. A later change to a setting that needs trust needs
    /// it again.
    pub fn trust(&self) -> Result<(), SettingsError> {
        let accepted = self.state.lock().needing_trust();
        let servers = self.state.lock().servers.clone();
        self.change_grants(|grants| (grants.trusted, grants.trusted_servers) = (accepted, servers))
    }

    /// What answers have allowed in one scope.
    pub fn granted(&self, scope: Scope) -> Granted {
        let state = self.state.lock();
        if scope == Scope::Run { state.granted_for_run.clone() } else { state.grants.granted.clone() }
    }

    /// Changes what is allowed in one scope. If saving fails, the change still holds for this run.
    pub fn grant(&self, scope: Scope, change: impl FnOnce(&mut Granted)) -> Result<(), SettingsError> {
        if scope == Scope::Project {
            return self.change_grants(|grants| change(&mut grants.granted));
        }
        let mut state = self.state.lock();
        change(&mut state.granted_for_run);
        state.merge();
        Ok(())
    }

    /// Takes something back in whichever scope has it. Returns false if neither does.
    pub fn revoke(&self, remove: impl Fn(&mut Granted) -> bool) -> Result<bool, SettingsError> {
        let scopes =
            [Scope::Run, Scope::Project].into_iter().filter(|scope| remove(&mut self.granted(*scope)));
        let scopes: Vec<_> = scopes.collect();
        scopes.iter().try_for_each(|scope| self.grant(*scope, |granted| _ = remove(granted)))?;
        Ok(!scopes.is_empty())
    }

    /// Every rule's list (`allow` or `deny`), text and source.
    pub fn rules(&self) -> Vec<(&'static str, String, &'static str)> {
        let mut rules = Vec::new();
        for (scope, source) in [(Scope::Project, "saved answers"), (Scope::Run, "answers in this run")] {
            let Granted { rules: prefixes, calls, .. } = self.granted(scope);
            rules.extend(prefixes.into_iter().chain(calls).map(|rule| ("allow", rule, source)));
        }
        for (source, layer) in self.state.lock().layers() {
            for list in ["allow", "deny"] {
                let texts =
                    layer.get(list).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
                rules.extend(texts.map(|text| (list, text.to_owned(), source)));
            }
        }
        rules
    }

    /// Changes and saves the grants. The file is read afresh first, since another peri may have added rules.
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
        table.retain(|name, value| match name {
            "approve" => value.as_str() != Some("ask"),
            "max-calls" => self.user.get(name).is_some_and(|own| value.as_integer() > own.as_integer()),
            _ => KEYS.iter().any(|key| key.name == name && key.needs_trust),
        });
        table
    }

    fn is_trusted(&self) -> bool {
        let needed = self.needing_trust();
        needed.is_empty() || needed == self.grants.trusted
    }

    fn trusts_servers(&self) -> bool {
        self.servers.is_empty() || self.servers == self.grants.trusted_servers
    }

    /// Each source's name with its settings, from the weakest to the strongest.
    fn layers(&self) -> Vec<(&'static str, Table)> {
        let mut project = self.project.clone();
        if !self.is_trusted() {
            let held_back = self.needing_trust();
            project.retain(|name, _| !held_back.contains_key(name));
        }
        let mut layers = vec![("user settings", self.user.clone())];
        if !self.servers.is_empty() && self.trusts_servers() {
            layers
                .push((".mcp.json", Table::from_iter([("mcp-servers".into(), self.servers.clone().into())])));
        }
        layers.push(("project settings", project));
        layers.extend(self.this_run.iter().map(|layer| ("this run", layer.clone())));
        layers
    }

    fn merge(&mut self) {
        let merged = merge::merge(self.layers().iter().map(|(_, layer)| layer));
        let granted = self.grants.granted.joined_with(&self.granted_for_run);
        self.merged.send_replace(Arc::new(Settings { granted, ..merged }));
    }
}

fn model_layer(model: &str, base_url: Option<&str>) -> Table {
    let mut layer = Table::from_iter([("model".into(), model.into())]);
    layer.extend(base_url.map(|url| ("base-url".into(), url.into())));
    layer
}

/// Hides the password and the values in the query, since people paste the settings into bug reports.
fn without_credentials(address: &str) -> String {
    let Ok(mut url) = reqwest::Url::parse(address) else { return address.to_owned() };
    if url.password().is_none() && url.query().is_none() {
        return address.to_owned();
    }
    let _ = url.set_password(url.password().map(|_| "HIDDEN"));
    let names: Vec<_> = url.query_pairs().map(|(name, _)| format!("{name}=HIDDEN")).collect();
    url.set_query(url.query().map(|_| names.join("&")).as_deref());
    url.into()
}
