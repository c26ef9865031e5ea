//! Finds a provider's key: from `key-command`, else the environment, else the file that `/login` writes.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::{ModelError, Provider, key_variables};
use crate::files;
use crate::output::last_lines;
use crate::process::Scratch;
use crate::process::{Bounds, Exit, Io};
use crate::secrets::Secrets;
use crate::settings::Settings;
use crate::shell::{self, Host, Mode};

/// A password manager may wait for the user to unlock it.
const COMMAND_BOUNDS: Bounds = Bounds { time: Duration::from_secs(120), bytes: 1 << 20 };
const LONGEST_KEY: usize = 16 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeySource {
    Command,
    Variable(&'static str),
    Saved,
}

impl std::fmt::Display for KeySource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Command => f.write_str("the key that key-command prints"),
            Self::Variable(name) => write!(f, "the key in {name}"),
            Self::Saved => f.write_str("the key saved with /login"),
        }
    }
}

pub(super) struct Key {
    pub value: String,
    pub source: KeySource,
}

/// Every key that passes through here is added to the secrets before it is used.
pub struct Keys {
    host: Arc<Host>,
    secrets: Arc<Secrets>,
    file: PathBuf,
    scratch: Arc<Scratch>,
    /// Where `key-command` runs.
    folder: String,
}

impl Keys {
    /// Adds the keys in the environment and in `file` to `secrets`.
    pub fn new(
        host: Arc<Host>,
        secrets: Arc<Secrets>,
        file: PathBuf,
        scratch: Arc<Scratch>,
        folder: String,
    ) -> Self {
        for name in key_variables(&host) {
            secrets.add(&name, host.variable(&name).unwrap_or_default());
        }
        let keys = Self { host, secrets, file, scratch, folder };
        // A damaged file is reported when a key from it is wanted.
        let _ = keys.saved();
        keys
    }

    pub(super) fn host(&self) -> &Host {
        &self.host
    }

    pub(super) fn secrets(&self) -> &Arc<Secrets> {
        &self.secrets
    }

    /// Where the provider's key would come from, without running anything. `settings` are those for that provider.
    pub fn source(&self, provider: &Provider, settings: &Settings) -> Result<Option<KeySource>, ModelError> {
        if settings.key_command.is_some() {
            return Ok(Some(KeySource::Command));
        }
        Ok(self.stored(provider)?.map(|key| key.source))
    }

    pub(super) async fn get(
        &self,
        provider: &Provider,
        settings: &Settings,
    ) -> Result<Option<Key>, ModelError> {
        let Some(command) = &settings.key_command else { return self.stored(provider) };
        let value = self.run(command).await.map_err(|why| {
            ModelError::Setup(format!("key-command gave no key: {why}. Try the command in your shell."))
        })?;
        self.secrets.add(provider.key_variable, &value);
        Ok(Some(Key { value, source: KeySource::Command }))
    }

    pub fn is_saved(&self, provider: &Provider) -> bool {
        self.saved().is_ok_and(|saved| saved.contains_key(provider.name))
    }

    /// Saves the provider's key in a file that only the user can read, and returns that file.
    pub(super) fn save(&self, provider: &Provider, key: &str) -> Result<PathBuf, ModelError> {
        let key = checked(key).map_err(|why| ModelError::Setup(format!("the key was not saved: {why}")))?;
        self.secrets.add(provider.key_variable, &key);
        let mut saved = self.saved()?;
        saved.insert(provider.name.into(), key);
        self.write(&saved)?;
        Ok(self.file.clone())
    }

    pub(super) fn remove(&self, provider: &Provider) -> Result<(), ModelError> {
        let mut saved = self.saved()?;
        match saved.remove(provider.name) {
            Some(_) => self.write(&saved),
            None => Err(ModelError::Setup(format!("no key is saved for {}", provider.name))),
        }
    }

    fn stored(&self, provider: &Provider) -> Result<Option<Key>, ModelError> {
        let in_environment = provider.key_variables().find_map(|name| {
            let value = self.host.variable(name).filter(|value| !value.trim().is_empty())?;
            Some((value.to_owned(), KeySource::Variable(name)))
        });
        let (value, source) = match in_environment {
            Some(found) => found,
            None => match self.saved()?.remove(provider.name) {
                Some(value) => (value, KeySource::Saved),
                None => return Ok(None),
            },
        };
        let value =
            checked(&value).map_err(|why| ModelError::Setup(format!("cannot use {source}: {why}")))?;
        Ok(Some(Key { value, source }))
    }

    /// The saved keys by provider. The file is read afresh, since another peri may have changed it.
    fn saved(&self) -> Result<BTreeMap<String, String>, ModelError> {
        let unreadable = |why: &str| {
            ModelError::Setup(format!("could not read {}: {why}. Mend or delete it.", self.file.display()))
        };
        let text = match files::read(&self.file, 1 << 20) {
            Ok(bytes) => files::decode(&bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
            Err(error) => return Err(unreadable(&error.to_string())),
        };
        // The parser's own message can quote a key.
        let saved: BTreeMap<String, String> =
            toml::from_str(&text).map_err(|_| unreadable("each line must be PROVIDER = \"KEY\""))?;
        for (name, key) in &saved {
            self.secrets.add(Provider::named(name).map_or(name, |provider| provider.key_variable), key);
        }
        Ok(saved.into_iter().map(|(name, key)| (name.to_lowercase(), key)).collect())
    }

    fn write(&self, saved: &BTreeMap<String, String>) -> Result<(), ModelError> {
        let text = toml::to_string(saved).map_err(io::Error::other);
        text.and_then(|text| files::replace(&self.file, &text))
            .map_err(|error| ModelError::Setup(format!("could not save {}: {error}", self.file.display())))
    }

    /// Runs `command` in the automatic shell. Its first line is the key, since `pass` prints notes after that.
    async fn run(&self, command: &str) -> Result<String, String> {
        let shell = shell::automatic(&self.host).ok_or("no shell was found")?;
        let request = shell::Request {
            command,
            folder: &self.folder,
            mode: Mode::Foreground,
            variables: shell::variables(Mode::Foreground),
            scratch: self.scratch.folder(),
        };
        let mut invocation = shell::invocation(&shell, request).map_err(|error| error.to_string())?;
        invocation.io = Io::TwoPipes;
        let collected = self.scratch.spawner().collect(&invocation, COMMAND_BOUNDS).await;
        let collected = collected.map_err(|error| error.to_string())?;
        if collected.exit != Exit::Code(0) {
            let stderr = files::decode(&collected.stderr);
            return Err(format!("{}: {}", collected.exit, last_lines(&stderr, 3, 500))
                .trim_end_matches(": ")
                .into());
        }
        checked(files::decode(&collected.stdout).trim().lines().next().unwrap_or_default())
    }
}

/// The key without the blanks around it, if it can go in an HTTP header.
fn checked(key: &str) -> Result<String, String> {
    let key = key.trim();
    if key.is_empty() {
        Err("it is empty".into())
    } else if key.len() > LONGEST_KEY {
        Err(files::too_large(LONGEST_KEY as u64).to_string())
    } else if !key.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        Err("it has a line break or a character that is not ASCII".into())
    } else {
        Ok(key.to_owned())
    }
}
