//! Where commands run and files live: this machine, a host over SSH, or a container.
//!
//! The two can differ. A throw-away container runs the commands, while the workspace's files stay this machine's.

mod chooser;
mod container;
mod disk;
mod far_files;
mod lifeline;
mod paths;
mod pinned;
mod ssh;

use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use chooser::{ShellChooser, ShellList};
pub use pinned::Links;

use self::container::{Container, ContainerError, Engine};
use self::far_files::FarFiles;
use self::pinned::Pinned;
use self::ssh::{Ssh, SshError};
use crate::files::resolve_links;
use crate::process::{Invocation, Scratch};
use crate::protocol::Environment;
use crate::shell::{self, ChoiceError, Host, InvokeError, Request, Shell};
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
    #[error(transparent)]
    Container(#[from] ContainerError),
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

/// Where the user wants commands to run.
#[derive(Debug, Clone, Default)]
pub enum Destination {
    #[default]
    Here,
    /// `[USER@]HOST[:DIR]`, or a running container as `ENGINE://NAME[/DIR]`.
    Remote(String),
    /// A throw-away container of this image.
    Image(String),
}

pub struct Backend {
    place: Place,
    shells: ShellChooser,
    workspace: String,
}

#[derive(Clone)]
enum Place {
    Here(Arc<Host>),
    Ssh(Arc<Ssh>),
    Container(Arc<Container>),
}

impl Backend {
    /// `folder` is where peri was started. If `attended`, ssh may prompt on the terminal.
    pub async fn open(
        destination: &Destination,
        folder: &str,
        host: &Arc<Host>,
        scratch: &Arc<Scratch>,
        hidden_variables: &[String],
        attended: bool,
    ) -> Result<Self, BackendError> {
        let engines = || Engine::installed(host, folder.as_ref(), scratch, hidden_variables);
        let in_container = |workspace: String, container: Container| Self {
            shells: ShellChooser::among(container.shells.clone()),
            place: Place::Container(Arc::new(container)),
            workspace,
        };
        Ok(match destination {
            Destination::Here => Self {
                place: Place::Here(host.clone()),
                shells: ShellChooser::on_host(host.clone(), scratch.clone(), folder.to_owned()),
                workspace: folder.to_owned(),
            },
            Destination::Image(image) => {
                in_container(folder.to_owned(), Container::start(engines(), image, folder).await?)
            }
            Destination::Remote(target)
                if let Some((wanted, name, folder)) = container::split_target(target) =>
            {
                let engine = engines().into_iter().find(|engine| engine.name == wanted);
                let engine = engine.ok_or(ContainerError::NoEngine(wanted.into()))?;
                let container = Container::join(engine, name, folder).await?;
                in_container(container.folder.clone(), container)
            }
            Destination::Remote(target) => {
                let ssh = Ssh::connect(target, scratch.clone(), hidden_variables.to_vec(), attended).await?;
                let (shells, workspace) =
                    (ShellChooser::among(vec![ssh.shell.clone()]), ssh.workspace.clone());
                Self { place: Place::Ssh(Arc::new(ssh)), shells, workspace }
            }
        })
    }

    /// Removes a throw-away container. Call this when the jobs have ended.
    pub async fn close(&self) {
        if let Place::Container(container) = &self.place {
            container.close().await;
        }
    }

    /// A backend with a copy of the selection, which later changes here do not reach.
    pub fn snapshot(&self) -> Self {
        Self { place: self.place.clone(), shells: self.shells.snapshot(), workspace: self.workspace.clone() }
    }

    /// Whether the workspace is on this machine, where peri can look at it directly.
    pub fn shares_our_files(&self) -> bool {
        self.sees_this_machine() || self.is_throw_away()
    }

    /// Whether commands also see this machine's other files, such as logs and the user's skills.
    pub fn sees_this_machine(&self) -> bool {
        matches!(self.place, Place::Here(_))
    }

    /// Whether commands run in a container that ends with peri.
    pub fn is_throw_away(&self) -> bool {
        matches!(&self.place, Place::Container(container) if container.mount.is_some())
    }

    /// Whether a resolved path names a file on this machine. For a throw-away container, only those that really are in
    /// the workspace do.
    pub fn is_here(&self, path: &str) -> bool {
        self.sees_this_machine()
            || (self.is_throw_away()
                && Path::new(path).starts_with(&self.workspace)
                && resolve_links(path.as_ref()).starts_with(&self.workspace))
    }

    /// The way to everything about choosing shells. Fails where the shell cannot be chosen.
    pub fn shell_chooser(&self) -> Result<&ShellChooser, BackendError> {
        match &self.place {
            Place::Ssh(ssh) => Err(BackendError::Remote(ssh.shell.describe())),
            Place::Here(_) | Place::Container(_) => Ok(&self.shells),
        }
    }

    pub fn shell(&self) -> Result<Shell, BackendError> {
        self.shells.shell()
    }

    pub fn workspace(&self) -> &str {
        &self.workspace
    }

    /// The workspace, with its host or container if it is not on this machine.
    pub fn project_name(&self) -> String {
        match &self.place {
            Place::Ssh(ssh) => format!("{}:{}", ssh.destination, self.workspace),
            Place::Container(container) if container.mount.is_none() => container.address() + &self.workspace,
            Place::Here(_) | Place::Container(_) => self.workspace.clone(),
        }
    }

    /// What the project's conversations and grants are saved under. On Windows it is the same by any drive letter.
    pub fn project_key(&self) -> String {
        let real =
            (cfg!(windows) && self.shares_our_files()).then(|| dunce::canonicalize(&self.workspace).ok());
        real.flatten().map_or_else(|| self.project_name(), |real| real.display().to_string())
    }

    /// Makes absolute a path that the model wrote, which may follow the selected shell's conventions.
    pub fn resolve(&self, path: &str) -> String {
        match &self.place {
            Place::Here(host) => paths::resolve_here(path, &self.workspace, host, &self.shells),
            Place::Ssh(ssh) => ssh.resolve(path),
            Place::Container(container) => {
                let inside = paths::resolve_far(&container.inside(path), &container.folder, &container.home);
                container.mount.as_ref().map_or(inside.clone(), |mount| mount.outside(&inside))
            }
        }
    }

    /// How commands name a resolved path.
    pub fn as_commands_see(&self, path: &str) -> String {
        match &self.place {
            Place::Container(container) => container.inside(path),
            Place::Here(_) | Place::Ssh(_) => path.to_owned(),
        }
    }

    pub async fn invocation(&self, shell: &Shell, request: Request<'_>) -> Result<Invocation, BackendError> {
        Ok(match (&self.place, &shell.environment) {
            (Place::Ssh(ssh), _) => ssh.invocation(&request).await?,
            (Place::Container(container), _) => container.invocation(shell, request).await?,
            (Place::Here(_), Environment::Wsl { distribution }) => self
                .shells
                .wsl
                .as_ref()
                .ok_or(BackendError::NoWsl)?
                .invocation(shell, distribution, &request)?,
            (Place::Here(_), _) => shell::invocation(shell, request)?,
        })
    }

    /// The way to a file that is not on this machine.
    async fn far_files(&self, path: &str) -> io::Result<Option<FarFiles<'_>>> {
        Ok(match &self.place {
            Place::Ssh(ssh) => Some(ssh.files().await?),
            Place::Container(container) => (!self.is_here(path)).then(|| container.files()),
            Place::Here(_) => None,
        })
    }

    /// Reads a regular file of at most `limit` bytes, at a resolved path.
    pub async fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        match self.far_files(path).await? {
            Some(files) => files.read(&self.as_commands_see(path), limit).await,
            None => {
                read_here(path, if self.is_throw_away() { Links::Refuse } else { Links::Follow }, limit).await
            }
        }
    }

    /// The remote files called `name`, links aside, from the repository's root down to the workspace.
    pub async fn remote_repository_files(&self, name: &str) -> Vec<String> {
        match self.far_files(&self.workspace).await {
            Ok(Some(files)) => files.repository_files(name).await,
            Ok(None) | Err(_) => Vec::new(),
        }
    }

    /// Replaces or creates a file in one step, keeping its permissions and links. The check of its version and the
    /// write happen under one lock, which other peri processes respect.
    pub async fn replace(&self, mut replacement: Replacement) -> Result<(), ReplaceError> {
        if let Some(files) = self.far_files(&replacement.path).await? {
            return files
                .replace(Replacement { path: self.as_commands_see(&replacement.path), ..replacement })
                .await;
        }
        if self.is_throw_away() {
            replacement.links = Links::Refuse;
        }
        let workspace = self.workspace.clone();
        let writing = tokio::task::spawn_blocking(move || disk::replace(&replacement, &workspace));
        writing.await.map_err(io::Error::from)?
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
