//! Questions from programs, which want data where people want a menu, and their answers.

use serde::Serialize;

#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    /// This lists WSL's distributions too, which can take seconds.
    Shells,
    Choices,
    /// Like `/shell use` and `/model`, these wait for the running turn.
    SelectShell(String),
    SelectModel(String),
    SetMode(String),
    OpenDistribution(String),
    Jobs,
    EndJob(String),
    /// Runs a slash command that acts at once, and tells whether it worked.
    RunAtOnce(String),
}

/// Each is serialised as the result of the matching ACP extension method.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum QueryAnswer {
    Shells(Box<Shells>),
    #[serde(skip)]
    Choices(Box<Choices>),
    Selected {
        shell: ShellInfo,
    },
    Distribution {
        shells: Vec<ShellInfo>,
    },
    Jobs {
        jobs: Vec<JobInfo>,
    },
    Ended {
        job: JobInfo,
    },
    Done,
}

/// What can be chosen for a conversation, and what is.
#[derive(Debug, Clone, PartialEq)]
pub struct Choices {
    /// `None` where the shell cannot be chosen.
    pub shells: Option<Shells>,
    pub model: Option<String>,
    pub models: Vec<String>,
    pub mode: super::ApprovalMode,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Shells {
    /// What Automatic resolves to.
    pub automatic: Option<ShellInfo>,
    /// `None` for Automatic.
    pub selected: Option<ShellInfo>,
    pub shells: Vec<ShellInfo>,
    /// Why the distributions could not be listed.
    pub diagnostic: Option<String>,
    pub distributions: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ShellInfo {
    pub id: String,
    pub name: String,
    pub path: String,
    pub environment: Environment,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobInfo {
    pub id: String,
    /// In words, such as `running` or `exit 1`.
    pub state: String,
    pub running: bool,
    pub command: String,
    pub shell: String,
    pub pid: Option<u32>,
    pub exit_code: Option<i32>,
    pub millis: u64,
}

/// Where a shell runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Environment {
    Local {
        os: Os,
        label: String,
    },
    Wsl {
        distribution: String,
    },
    Remote {
        host: String,
        os: String,
    },
    /// `name` is the container's, or for a throw-away one its image's.
    Container {
        name: String,
        system: String,
    },
}

/// The operating system that peri runs on. Any Unix other than macOS counts as Linux.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    #[serde(rename = "macos")]
    Mac,
    Windows,
}

impl std::fmt::Display for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Local { label, .. } => f.write_str(label),
            Self::Wsl { distribution } => write!(f, "WSL: {distribution}"),
            Self::Container { name, .. } => write!(f, "{name} (a container)"),
            Self::Remote { host, os } => write!(f, "{host} ({os}, over SSH)"),
        }
    }
}
