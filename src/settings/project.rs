//! What the user has granted to one project.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use toml::Table;

use super::{SettingsError, layer};
use crate::files;
use crate::protocol::Answer;

/// How long an answer holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Until peri exits.
    Run,
    Project,
}

impl Scope {
    /// `None` for an answer that is only about one call.
    pub fn of(answer: &Answer) -> Option<Self> {
        match answer {
            Answer::ForRun => Some(Self::Run),
            Answer::Always => Some(Self::Project),
            _ => None,
        }
    }
}

/// What answers to questions have allowed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Granted {
    /// Rules for commands and MCP tools, which cover less than a rule that the user has written.
    #[serde(rename = "allow")]
    pub rules: BTreeSet<String>,
    /// Rules for commands that may leave the sandbox.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub outside: BTreeSet<String>,
    /// What commands in the sandbox may connect to.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub hosts: BTreeSet<String>,
    /// Whether commands in the sandbox may read the workspace's `.env` and the like. `None` until the user has said.
    pub loads_secrets: Option<bool>,
    /// Calls that may be repeated exactly. They are never saved.
    #[serde(skip)]
    pub calls: BTreeSet<String>,
}

impl Granted {
    pub(super) fn joined_with(&self, other: &Self) -> Self {
        Self {
            rules: &self.rules | &other.rules,
            outside: &self.outside | &other.outside,
            hosts: &self.hosts | &other.hosts,
            loads_secrets: other.loads_secrets.or(self.loads_secrets),
            calls: &self.calls | &other.calls,
        }
    }
}

/// One project's saved answers and trusted settings.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    project: String,
    #[serde(flatten)]
    pub granted: Granted,
    /// The project's own settings, exactly as they were when the user accepted them.
    pub trusted: Table,
    /// The same for the servers in its `.mcp.json`.
    #[serde(rename = "trusted-servers", skip_serializing_if = "Table::is_empty")]
    pub trusted_servers: Table,
}

impl Grants {
    /// Reads the grants of `project`. A missing file, or another project's file, grants nothing.
    pub fn read(path: &Path, project: &str) -> Result<Self, SettingsError> {
        let grants: Self = toml::from_str(&layer::read_text(path)?).map_err(|error| {
            SettingsError::Invalid { place: path.display().to_string(), problem: error.message().to_owned() }
        })?;
        // The file is named by a short digest, which another project's name could share.
        Ok(if grants.project == project {
            grants
        } else {
            Self { project: project.to_owned(), ..Self::default() }
        })
    }

    pub fn save(&self, path: &Path) -> Result<(), SettingsError> {
        let text = toml::to_string(self).map_err(std::io::Error::other);
        text.and_then(|text| files::replace(path, &text))
            .map_err(|source| SettingsError::Save { path: path.to_owned(), source })
    }
}
