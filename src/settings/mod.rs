//! Typed settings, from the user's file, then the project's, then flags.

mod layer;
mod mcp_servers;
mod merge;
mod places;
mod project;
mod store;
mod user_file;

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroU64;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use mcp_servers::McpServer;
pub use places::Places;
pub use project::{Granted, Scope};
pub use store::SettingsStore;

use crate::output::Encoding;
use crate::protocol::ApprovalMode;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub key_command: Option<String>,
    pub model_headers: BTreeMap<String, String>,
    pub reasoning_effort: Option<Effort>,
    pub context_window: Option<NonZeroU64>,
    pub max_output_tokens: Option<NonZeroU64>,
    pub max_calls: Option<NonZeroU64>,
    pub model_retries: u8,
    pub model_stall_seconds: u32,
    pub approve: ApprovalMode,
    pub allow: Vec<String>,
    /// What the user's answers have allowed, for the project and for this run.
    #[serde(skip)]
    pub granted: Granted,
    pub deny: Vec<String>,
    pub sandbox_read: Vec<String>,
    pub sandbox_write: Vec<String>,
    pub sandbox_hosts: Vec<String>,
    pub shell_auto_background_seconds: u32,
    pub shell_max_background_jobs: usize,
    pub shell_background_log_max_bytes: u64,
    pub shell_output_encoding: Encoding,
    pub shell_pass_env: Vec<String>,
    pub max_child_agents: usize,
    pub mcp_servers: BTreeMap<String, McpServer>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            base_url: None,
            key_command: None,
            model_headers: BTreeMap::new(),
            reasoning_effort: None,
            context_window: None,
            max_output_tokens: None,
            max_calls: None,
            model_retries: 5,
            model_stall_seconds: 300,
            approve: ApprovalMode::default(),
            allow: Vec::new(),
            granted: Granted::default(),
            deny: Vec::new(),
            sandbox_read: Vec::new(),
            sandbox_write: Vec::new(),
            sandbox_hosts: Vec::new(),
            shell_auto_background_seconds: 120,
            shell_max_background_jobs: 10,
            shell_background_log_max_bytes: 8 << 20,
            shell_output_encoding: Encoding::default(),
            shell_pass_env: Vec::new(),
            max_child_agents: 4,
            mcp_servers: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// Whether `shell-pass-env` lets commands see the variable `name`.
    pub fn passes_variable(&self, name: &str) -> bool {
        self.shell_pass_env.iter().any(|passed| passed.eq_ignore_ascii_case(name))
    }
}

/// How hard a model should think, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

pub struct Key {
    pub name: &'static str,
    pub help: &'static str,
    /// A project's file can set it only once the user has accepted that.
    pub needs_trust: bool,
}

const fn key(name: &'static str, needs_trust: bool, help: &'static str) -> Key {
    Key { name, help, needs_trust }
}

pub const KEYS: &[Key] = &[
    key("model", true, "The model, as `PROVIDER/NAME`"),
    key("base-url", true, "The server of a `compat/` model, or another address for the provider"),
    key("key-command", true, "A command that prints the provider's key"),
    key("model-headers", true, "HTTP headers to send to the provider, by name"),
    key("reasoning-effort", false, "`off`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`"),
    key("context-window", false, "The context size to use, in tokens, instead of the one that peri finds"),
    key(
        "max-output-tokens",
        false,
        "The longest reply, reasoning included; by default the model's own limit",
    ),
    key("max-calls", false, "A turn fails rather than make more tool calls than this"),
    key("model-retries", false, "How often a failed request is tried again"),
    key("model-stall-seconds", false, "A stream that is silent for this long is retried"),
    key("approve", true, "What runs without a question: `auto`, `ask`, `edits` or `all`"),
    key("allow", true, "Command prefixes that run without a question"),
    key("deny", false, "Command prefixes that never run"),
    key("sandbox-read", true, "More paths that commands in the sandbox may read"),
    key("sandbox-write", true, "More paths that commands in the sandbox may write"),
    key("sandbox-hosts", true, "Hosts that commands in the sandbox may reach without a question"),
    key(
        "shell-auto-background-seconds",
        false,
        "A command with no timeout becomes a job after this long; 0 for never",
    ),
    key("shell-max-background-jobs", false, "How many jobs may run at once"),
    key("shell-background-log-max-bytes", false, "A job whose log passes this size is stopped"),
    key("shell-output-encoding", true, "The encoding that commands write, such as `cp850` or `shift_jis`"),
    key(
        "shell-pass-env",
        true,
        "Provider keys that commands may see, and other secret variables for the sandbox",
    ),
    key("max-child-agents", false, "How many child agents may run at once"),
    key("mcp-servers", true, "MCP servers by name"),
];

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("could not read {}: {source}", .path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("could not save {}: {source}", .path.display())]
    Save { path: PathBuf, source: io::Error },
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: String },
    #[error("could not find your home folder; set HOME")]
    NoHome,
}

/// As `nearest`, if that is close enough to be a slip.
pub fn misspelt<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    Some(nearest(typed, candidates))
        .filter(|name| name.contains(typed) || strsim::jaro_winkler(typed, name) > 0.8)
}

/// The candidate that `typed` was most likely meant to be.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> &'a str {
    let likeness =
        |name: &&str| strsim::jaro_winkler(typed, name) + f64::from(u8::from(name.contains(typed)));
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}
