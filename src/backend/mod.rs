//! Where commands run and files live: this machine, with its choice of shell, or a host over SSH.

mod disk;
mod local;
mod pinned;
mod ssh;

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::sync::Arc;

pub use local::{Local, ShellList};
pub use pinned::Links;
pub use ssh::{Ssh, SshError};

use self::pinned::Pinned;
use crate::process::Invocation;
use crate::shell::{ChoiceError, InvokeError, Request, Shell};
use crate::wsl::WslError;

#[derive(Debug, thiserror::Error)]
pub enum BackendError {
    #[error("no shell was found on this machine. Install Bash, or name one with /shell use PATH.")]
    NoShell,
    #[error("shell selection is unavailable on a remote host: commands run in its own shell, {0}")]
    Remote(String),
    #[error("WSL is available only on Windows, where wsl.exe is installed")]
    NoWsl,
    #[error(transparent)]
    Choice(#[from] ChoiceError),
    #[error(transparent)]
    Invoke(#[from] InvokeError),
    #[error(transparent)]
    Wsl(#[from] WslError),
    #[error(transparent)]
    Ssh(#[from] SshError),
}

/// Identifies one state of a file's contents.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version(u64);

impl Version {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        hasher.write(bytes);
        Self(hasher.finish())
    }
}

/// New contents for a file, to be written only if the file is still as expected.
pub struct Replacement {
    pub path: String,
    pub links: Links,
    /// `None` if the file must not exist.
    pub expected: Option<Version>,
    pub bytes: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplaceError {
    #[error("it has changed")]
    Changed,
    #[error(
        "the workspace {0} has been moved or deleted. Ask the user to restore it or to start peri again."
    )]
    NoWorkspace(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The most that the file tools read.
pub const LARGEST_FILE: u64 = 64 << 20;

pub enum Backend {
    Local(Box<Local>),
    Remote(Arc<Ssh>),
}

impl Backend {
    /// A backend with a copy of the selection, which later changes here do not reach.
    pub fn snapshot(&self) -> Self {
        match self {
            Self::Local(local) => Self::Local(Box::new(local.snapshot())),
            Self::Remote(ssh) => Self::Remote(ssh.clone()),
        }
    }

    /// Whether commands and the file tools use this machine's files, which peri can then look at directly.
    pub fn shares_our_files(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    /// The way to everything about choosing shells. Fails where the shell cannot be chosen.
    pub fn shell_chooser(&self) -> Result<&Local, BackendError> {
        match self {
            Self::Local(local) => Ok(local),
            Self::Remote(ssh) => Err(BackendError::Remote(ssh.shell.describe())),
        }
    }

    pub fn shell(&self) -> Result<Shell, BackendError> {
        match self {
            Self::Local(local) => local.shell(),
            Self::Remote(ssh) => Ok(ssh.shell.clone()),
        }
    }

    pub fn workspace(&self) -> &str {
        match self {
            Self::Local(local) => &local.workspace,
            Self::Remote(ssh) => &ssh.workspace,
        }
    }

    /// The workspace, with its host if that is remote.
    pub fn project_name(&self) -> String {
        match self {
            Self::Local(local) => local.workspace.clone(),
            Self::Remote(ssh) => format!("{}:{}", ssh.destination, ssh.workspace),
        }
    }

    /// Makes absolute a path that the model wrote, which may follow the selected shell's conventions.
    pub fn resolve(&self, path: &str) -> String {
        match self {
            Self::Local(local) => local.resolve(path),
            Self::Remote(ssh) => ssh.resolve(path),
        }
    }

    pub async fn invocation(&self, shell: &Shell, request: Request<'_>) -> Result<Invocation, BackendError> {
        match self {
            Self::Local(local) => local.invocation(shell, request),
            Self::Remote(ssh) => Ok(ssh.invocation(&request).await?),
        }
    }

    /// Reads a regular file of at most `limit` bytes, at a resolved path.
    pub async fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        match self {
            Self::Local(_) => read_here(path, Links::Follow, limit).await,
            Self::Remote(ssh) => ssh.read(path, limit).await,
        }
    }

    /// The remote files called `name`, links aside, from the repository's root down to the workspace.
    pub async fn remote_repository_files(&self, name: &str) -> Vec<String> {
        match self {
            Self::Local(_) => Vec::new(),
            Self::Remote(ssh) => ssh.repository_files(name).await,
        }
    }

    /// Replaces or creates a file in one step, keeping its permissions and links. The check of its version and the
    /// write happen under one lock, which other peri processes respect.
    pub async fn replace(&self, replacement: Replacement) -> Result<(), ReplaceError> {
        match self {
            Self::Local(local) => {
                let workspace = local.workspace.clone();
                let writing = tokio::task::spawn_blocking(move || disk::replace(&replacement, &workspace));
                writing.await.map_err(io::Error::from)?
            }
            Self::Remote(ssh) => ssh.replace(replacement).await,
        }
    }
}

/// Renames a file on this machine, or with no `to` deletes it. Nothing is replaced.
pub async fn move_here(from: &str, to: Option<&str>, links: Links) -> io::Result<()> {
    let (from, to) = (std::path::PathBuf::from(from), to.map(std::path::PathBuf::from));
    tokio::task::spawn_blocking(move || disk::relocate(&from, to.as_deref(), links)).await?
}

/// Reads from this machine, without holding up the runtime.
pub async fn read_here(path: &str, links: Links, limit: u64) -> io::Result<Vec<u8>> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || crate::files::read(&Pinned::new(path.as_ref(), links)?.path, limit))
        .await?
}
