//! The user's `docker` or `podman`.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::ContainerError;
use crate::files;
use crate::output::{last_lines, printable};
use crate::process::{Bounds, Exit, Invocation, Process, Scratch};
use crate::shell::Host;

pub const NAMES: [&str; 2] = ["docker", "podman"];
/// Long enough for an engine's virtual machine to wake.
const BOUNDS: Bounds = Bounds { time: Duration::from_secs(30), bytes: 1 << 20 };
/// A container gets these unasked: from Podman's environment, or from Docker's `config.json`.
const PROXY_VARIABLES: [&str; 8] = [
    "http_proxy",
    "https_proxy",
    "ftp_proxy",
    "all_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "FTP_PROXY",
    "ALL_PROXY",
];

#[derive(Clone)]
pub struct Engine {
    pub name: &'static str,
    pub program: String,
    pub scratch: Arc<Scratch>,
    pub hidden_variables: Vec<String>,
}

impl Engine {
    /// The engines that are installed, in the order of `NAMES`.
    pub fn installed(
        host: &Host,
        folder: &Path,
        scratch: &Arc<Scratch>,
        hidden_variables: &[String],
    ) -> Vec<Self> {
        let engine = |name| {
            let program = host.find_outside(name, folder)?;
            Some(Self {
                name,
                program,
                scratch: scratch.clone(),
                hidden_variables: hidden_variables.to_vec(),
            })
        };
        NAMES.into_iter().filter_map(engine).collect()
    }

    /// Returns the first of `engines` that has `image`, or else the first that works, once it has pulled the image.
    pub async fn with_image(engines: Vec<Self>, image: &str) -> Result<Self, ContainerError> {
        for engine in &engines {
            if engine.ask(&["image", "inspect", "--format", "{{.Id}}", "--", image]).await.is_ok() {
                return Ok(engine.clone());
            }
        }
        let mut failure = ContainerError::NoEngine(NAMES.join(" or "));
        for engine in engines {
            match engine.ask(&["version"]).await {
                Ok(_) => return engine.pull(image).await.map(|()| engine),
                Err(message) => failure = ContainerError::EngineDown { engine: engine.name, message },
            }
        }
        Err(failure)
    }

    /// `docker` is often Podman under that name.
    pub async fn is_podman(&self) -> bool {
        self.name == "podman" || self.ask(&["--version"]).await.is_ok_and(|text| text.contains("podman"))
    }

    /// The variables that must not be there when a container is made.
    pub fn withheld_from_container(&self) -> Vec<String> {
        let has_password = |name: &&str| std::env::var(name).is_ok_and(|address| address.contains('@'));
        let proxies = PROXY_VARIABLES.into_iter().filter(has_password).map(str::to_owned);
        self.hidden_variables.iter().cloned().chain(proxies).collect()
    }

    /// The options of `run` that keep a password in Docker's settings for proxies out of the container. Docker does not
    /// fill in a variable that has been named.
    pub fn proxy_options(&self) -> Vec<String> {
        let folder = std::env::var_os("DOCKER_CONFIG")
            .map(Into::into)
            .or(std::env::home_dir().map(|home| home.join(".docker")));
        let saved = folder.and_then(|folder| std::fs::read(folder.join("config.json")).ok());
        let settings: serde_json::Value =
            saved.and_then(|json| serde_json::from_str(&files::decode(&json)).ok()).unwrap_or_default();
        let has_password = self.name == "docker" && settings["proxies"].to_string().contains('@');
        PROXY_VARIABLES.iter().filter(|_| has_password).map(|name| format!("--env={name}")).collect()
    }

    pub fn invocation(&self, args: Vec<String>) -> Invocation {
        Invocation {
            program: self.program.clone().into(),
            args,
            folder: std::env::temp_dir(),
            env: self.hidden_variables.iter().map(|name| (name.clone(), None)).collect(),
            ..Invocation::default()
        }
    }

    /// Returns what the engine prints, as an error if it fails.
    async fn ask(&self, args: &[&str]) -> Result<String, String> {
        let invocation = self.invocation(args.iter().map(|&arg| arg.to_owned()).collect());
        let output =
            self.scratch.spawner().collect(&invocation, BOUNDS).await.map_err(|error| error.to_string())?;
        let text = files::decode(&output.stdout);
        if output.exit == Exit::Code(0) { Ok(text) } else { Err(last_lines(text.trim(), 1, 400).to_owned()) }
    }

    /// No front end has started yet, so the engine's progress goes to stderr.
    async fn pull(&self, image: &str) -> Result<(), ContainerError> {
        let show = |text: &str| _ = std::io::stderr().write_all(printable(text).as_bytes());
        let failed =
            |message: String| ContainerError::NoImage { engine: self.name, image: image.to_owned(), message };
        show(&format!("peri: pulling {image} with {}\n", self.name));
        let invocation = self.invocation(["pull", "--", image].map(str::to_owned).into());
        let Process { mut tree, mut output, .. } =
            self.scratch.spawner().spawn(&invocation).map_err(|error| failed(error.to_string()))?;
        let (mut buffer, mut latest) = (vec![0; 4096], String::new());
        while let length @ 1.. = output.read(&mut buffer).await {
            latest = files::decode(&buffer[..length]);
            show(&latest);
        }
        match tree.exited().await {
            Exit::Code(0) => Ok(()),
            _ => Err(failed(last_lines(latest.trim(), 1, 400).to_owned())),
        }
    }
}
