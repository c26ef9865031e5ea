//! A container of Docker's or Podman's: a throw-away one with the workspace mounted, or one that is already running.

mod engine;
mod keeper;
mod mount;

use std::io;
use std::path::Path;

use tokio::process::Command;
use tokio::sync::Mutex;

pub use engine::Engine;
pub use mount::Mount;

use self::keeper::Keeper;
use super::far_files::FarFiles;
use super::lifeline::{self, Greeting, Refusal};
use crate::process::{Invocation, Relay};
use crate::protocol::Environment;
use crate::shell::{Request, Shell, far, wrapper};

#[derive(Debug, thiserror::Error)]
pub enum ContainerError {
    #[error("{0} was not found on PATH. Install it to run commands in a container.")]
    NoEngine(String),
    #[error("{engine} is installed but does not answer: {message}")]
    EngineDown { engine: &'static str, message: String },
    #[error("{engine} has no image {image}, and could not pull it: {message}")]
    NoImage { engine: &'static str, image: String, message: String },
    #[error("{0} has no /bin/sh, which peri needs in order to run commands there")]
    NoShell(String),
    #[error("{container} has no folder {folder}")]
    NoFolder { container: String, folder: String },
    #[error("{engine} could not open {container}: {message}")]
    Refused { engine: &'static str, container: String, message: String },
    #[error(
        "the container of {0} had ended, so peri has started a new one. The workspace is as it was, but jobs and all other files are gone. This command has not run: repeat it, or first set up what it needs."
    )]
    Replaced(String),
    #[error("could not run the container engine: {0}")]
    Start(#[from] io::Error),
}

pub struct Container {
    /// What the user calls it: its image, or its own name.
    pub label: String,
    /// The workspace, as commands see it.
    pub folder: String,
    pub home: String,
    pub shells: Vec<Shell>,
    /// `None` for a container that was already running.
    pub mount: Option<Mount>,
    engine: Engine,
    name: String,
    /// The options of every `exec`.
    options: Vec<String>,
    keeper: Mutex<Keeper>,
}

/// Splits `docker://NAME[/DIR]` into the engine, the name and the folder. `None` for any other kind of target.
pub fn split_target(target: &str) -> Option<(&'static str, &str, &str)> {
    let (scheme, rest) = target.split_once("://")?;
    let engine = engine::NAMES.into_iter().find(|name| scheme.eq_ignore_ascii_case(name))?;
    let (name, folder) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    Some((engine, name, folder))
}

impl Container {
    /// Starts a container of `image`, which is removed when peri ends in any way.
    pub async fn start(engines: Vec<Engine>, image: &str, workspace: &str) -> Result<Self, ContainerError> {
        let engine = Engine::with_image(engines, image).await?;
        let (name, mount) = (format!("peri-{}", crate::files::random_id()), Mount::of(workspace));
        let greeting = run(&engine, &name, image, &mount).await?;
        Ok(Self::new(engine, name, image, Some(mount), greeting).await)
    }

    /// Works in `folder` of the running container `name`, or with none in its working folder.
    pub async fn join(engine: Engine, name: &str, folder: &str) -> Result<Self, ContainerError> {
        let greeting = open_in(&engine, name, folder).await?;
        Ok(Self::new(engine, name.to_owned(), name, None, greeting).await)
    }

    async fn new(
        engine: Engine,
        name: String,
        label: &str,
        mount: Option<Mount>,
        greeting: Greeting<4>,
    ) -> Self {
        let Greeting { child, text, fields: [system, user, home, folder] } = greeting;
        // Ctrl-P, and bytes of a file that look like it, would detach. Docker takes no empty list, but reads these keys
        // only from a terminal. Nor does Podman's remote client, which is the only one on macOS and Windows.
        let takes_none = cfg!(target_os = "linux") && engine.is_podman().await;
        let detach_keys =
            if takes_none { "" } else { "ctrl-^,ctrl-\\,ctrl-^,ctrl-],ctrl-_,ctrl-^,ctrl-],ctrl-\\" };
        let mut options = vec!["--interactive".to_owned(), format!("--detach-keys={detach_keys}")];
        if mount.is_some() {
            options.extend([format!("--user={user}"), format!("--env=HOME={home}")]);
        }
        let shells = far::shells(&text, &Environment::Container { name: label.to_owned(), system });
        let keeper = Mutex::new(Keeper::new(child));
        Self { label: label.to_owned(), folder, home, shells, mount, engine, name, options, keeper }
    }

    /// The `--remote` that names a running container, less the folder.
    pub fn address(&self) -> String {
        format!("{}://{}", self.engine.name, self.name)
    }

    /// The container's path for one that `Backend::resolve` has returned.
    pub fn inside(&self, path: &str) -> String {
        self.mount.as_ref().map_or_else(|| path.to_owned(), |mount| mount.inside(path))
    }

    fn exec(&self, has_terminal: bool, words: Vec<String>) -> Invocation {
        let mut args = [&["exec".to_owned()], &self.options[..]].concat();
        args.extend(has_terminal.then(|| "--tty".to_owned()));
        args.extend(["--".to_owned(), self.name.clone()].into_iter().chain(words));
        self.engine.invocation(args)
    }

    pub async fn invocation(
        &self,
        shell: &Shell,
        request: Request<'_>,
    ) -> Result<Invocation, ContainerError> {
        let mut keeper = self.keeper.lock().await;
        match &self.mount {
            _ if !keeper.is_lost() => {}
            Some(mount) => {
                *keeper = Keeper::new(run(&self.engine, &self.name, &self.label, mount).await?.child);
                return Err(ContainerError::Replaced(self.label.clone()));
            }
            // It may have been restarted.
            None => *keeper = Keeper::new(open_in(&self.engine, &self.name, "/").await?.child),
        }
        let failure = format!(
            "{} lost its hold on {}, so the command's result is unknown",
            self.engine.name, self.label
        );
        let folder = self.inside(request.folder);
        let request = Request { folder: &folder, ..request };
        let (words, relay) = wrapper::wrap(shell, &request, cfg!(windows), failure);
        let has_terminal = request.mode.has_terminal();
        if has_terminal {
            keeper.watch(&relay.id);
        }
        let hang_ups = has_terminal.then(|| keeper.orders.clone());
        let relay = Some(Relay { is_enclosed: self.mount.is_some(), hang_ups, ..relay });
        Ok(Invocation { io: request.mode.io(cfg!(windows)), relay, ..self.exec(has_terminal, words) })
    }

    pub(super) fn files(&self) -> FarFiles<'_> {
        let relay = Box::new(|words| self.exec(false, words));
        FarFiles { relay, place: &self.label, workspace: &self.folder, scratch: &self.engine.scratch }
    }

    pub async fn close(&self) {
        self.keeper.lock().await.close().await;
    }
}

async fn run(engine: &Engine, name: &str, image: &str, mount: &Mount) -> Result<Greeting<4>, ContainerError> {
    let keeper = keeper::arguments(&mount.target, Some(&user_of(mount.source.as_ref())));
    let mut command = Command::new(&engine.program);
    command.args(["run", "--rm", "--interactive", "--pull=never", "--name", name, "--user", "0:0"]);
    // Otherwise SELinux would hide the workspace, or its files would have to be labelled anew.
    command.args(["--security-opt", "label=disable", "--mount", &mount.option()]);
    command.args(engine.proxy_options());
    command.args(["--entrypoint", &keeper[0], "--", image]).args(&keeper[1..]);
    open(engine, command, image, &mount.target).await
}

async fn open_in(engine: &Engine, name: &str, folder: &str) -> Result<Greeting<4>, ContainerError> {
    let mut command = Command::new(&engine.program);
    command.args(["exec", "--interactive", "--", name]).args(keeper::arguments(folder, None));
    open(engine, command, name, folder).await
}

/// Runs `command`, which starts the keeper.
async fn open(
    engine: &Engine,
    mut command: Command,
    label: &str,
    folder: &str,
) -> Result<Greeting<4>, ContainerError> {
    lifeline::detach(&mut command);
    let container = label.to_owned();
    let opened = lifeline::open(&mut command, &engine.withheld_from_container()).await?;
    opened.map_err(|Refusal { status, message }| match status.code() {
        Some(keeper::NO_FOLDER) => ContainerError::NoFolder { container, folder: folder.to_owned() },
        Some(126 | 127) if message.contains("/bin/sh") => ContainerError::NoShell(container),
        _ => ContainerError::Refused { engine: engine.name, container, message },
    })
}

/// Who commands run as, so that new files are the user's. See `keeper::ADD_USER`.
fn user_of(workspace: &Path) -> String {
    #[cfg(unix)]
    {
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        if workspace.metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::uid(&found) != uid) {
            return format!("{uid}:{gid}");
        }
    }
    let _ = workspace;
    "owner".to_owned()
}
