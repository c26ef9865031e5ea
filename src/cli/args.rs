//! The command-line arguments. Help and shell completions come from this one definition.

use std::io;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::backend::Destination;
use crate::runtime::{Options, Resume};

/// A terminal agent that runs commands in the shell you choose.
#[derive(Parser)]
#[command(name = "peri", version, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    pub mode: Option<Mode>,

    /// The first message. Piped stdin is added to it, and peri then exits after one turn
    pub prompt: Vec<String>,

    /// Use the line interface, which also takes a script of lines on stdin
    #[arg(long)]
    pub plain: bool,

    /// The model, such as ollama/qwen3. compat/NAME is any Chat Completions server at --base-url
    #[arg(long, global = true, value_name = "PROVIDER/NAME")]
    model: Option<String>,

    /// The model's server
    #[arg(long, global = true, value_name = "URL")]
    base_url: Option<String>,

    /// The shell for this launch: an ID, a path, a name, or wsl:DISTRIBUTION/NAME
    #[arg(long, global = true, value_name = "WHICH")]
    shell: Option<String>,

    /// What runs without a question: whatever stays in the sandbox (the default), reads, reads and edits, or everything
    #[arg(long, global = true, value_name = "MODE", value_parser = ["auto", "ask", "edits", "all"], ignore_case = true)]
    approve: Option<String>,

    /// An image for the first message
    #[arg(long, global = true, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    attach: Vec<PathBuf>,

    /// Change a setting for this launch
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,

    /// Carry on with this folder's latest conversation
    #[arg(long = "continue", global = true, conflicts_with = "resume")]
    latest: bool,

    /// Carry on with a saved conversation. With no ID, choose one from a list
    #[arg(long, global = true, value_name = "ID", num_args = 0..=1, default_missing_value = "")]
    resume: Option<String>,

    /// Work on another host through ssh, or in a running container: docker://NAME[/DIR] or podman://NAME[/DIR]
    #[arg(long, global = true, value_name = "[USER@]HOST[:DIR]")]
    remote: Option<String>,

    /// Run commands in a throw-away container of this image, with the workspace mounted
    #[arg(long, global = true, value_name = "IMAGE", conflicts_with = "remote")]
    container: Option<String>,

    /// Work in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folder: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Mode {
    /// Run one turn and exit: the answer on stdout, progress on stderr
    Exec {
        /// Print every event as a line of JSON instead
        #[arg(long)]
        json: bool,
        /// Piped stdin is added to it
        prompt: Vec<String>,
    },
    /// Check the settings, the shells and the model, and say how to mend what fails
    Doctor,
    /// Speak the Agent Client Protocol on stdin and stdout, for editors
    Acp {
        /// Choose a model and give its key instead, as an editor does to sign in
        #[arg(long)]
        login: bool,
    },
    /// Serve the shell and job tools to another agent, over the Model Context Protocol on stdin and stdout
    Mcp,
    /// Print a completion script
    Completions {
        #[arg(value_name = "SHELL")]
        target: clap_complete::Shell,
    },
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(key, value)| (key.trim().to_owned(), value.to_owned()))
        .ok_or("write KEY=VALUE")
}

impl Args {
    /// An argument such as `-O2 breaks the build` is a prompt, since no flag's name has a space.
    pub fn from_process() -> Self {
        let is_sentence = |text: &&str| {
            text.starts_with('-')
                && !text.starts_with("-C")
                && text.split('=').next().is_some_and(|name| name.contains(char::is_whitespace))
        };
        let as_value = |argument: std::ffi::OsString| {
            argument.to_str().filter(is_sentence).map(|text| format!(" {text}").into()).unwrap_or(argument)
        };
        Self::parse_from(std::env::args_os().map(as_value))
    }

    /// Converts the arguments to the runtime's options. Flags such as `--model` come after `--set`, and so
    /// win.
    pub fn options(&self) -> io::Result<Options> {
        let flags = [("model", &self.model), ("base-url", &self.base_url), ("approve", &self.approve)];
        let flags = flags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)));
        Ok(Options {
            peri: crate::process::own_program()?,
            folder: self.folder.clone().unwrap_or(".".into()),
            destination: match (self.remote.clone(), self.container.clone()) {
                (Some(target), _) => Destination::Remote(target),
                (_, Some(image)) => Destination::Image(image),
                (None, None) => Destination::Here,
            },
            shell: self.shell.clone(),
            attach: self.attach.clone(),
            overrides: self.set.iter().cloned().chain(flags).collect(),
            resume: match &self.resume {
                Some(id) if id.is_empty() => Resume::Choose,
                Some(id) => Resume::Id(id.clone()),
                None if self.latest => Resume::Latest,
                None => Resume::No,
            },
            ..Options::default()
        })
    }
}
