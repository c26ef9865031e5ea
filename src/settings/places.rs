//! Where the user's own files are.

use std::path::PathBuf;

use etcetera::BaseStrategy;

use super::SettingsError;
use crate::files;

#[derive(Debug, Clone)]
pub struct Places {
    pub config: PathBuf,
    pub data: PathBuf,
}

impl Places {
    pub fn of_user() -> Result<Self, SettingsError> {
        let base = etcetera::choose_base_strategy().map_err(|_| SettingsError::NoHome)?;
        Ok(Self { config: base.config_dir().join("periwinkle"), data: base.data_dir().join("periwinkle") })
    }

    /// What the user has allowed and accepted for a project. It is outside the project, so a clone cannot bring it.
    pub fn grants(&self, project: &str) -> PathBuf {
        self.config.join("projects").join(files::digest(project) + ".toml")
    }

    pub fn conversations(&self) -> PathBuf {
        self.data.join("conversations")
    }

    /// The keys saved by `/login`. They are not in the configuration folder, which people publish with their dotfiles.
    pub fn credentials(&self) -> PathBuf {
        self.data.join("credentials.toml")
    }

    /// The tokens from signing in to MCP servers, a file for each.
    pub fn mcp_tokens(&self) -> PathBuf {
        self.data.join("mcp-tokens")
    }

    pub fn input_history(&self) -> PathBuf {
        self.data.join("input-history.jsonl")
    }
}
