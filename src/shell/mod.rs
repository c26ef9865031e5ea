//! Shells: their families, finding and choosing one, and turning a command into an `Invocation`.

mod ampersand;
mod catalogue;
mod discover;
mod environment;
mod exports;
mod family;
pub mod far;
mod host;
mod invoke;
mod powershell;
mod start_up;
mod syntax;
pub mod wrapper;

pub use ampersand::{Backgrounded, backgrounded};
pub use catalogue::{ChoiceError, find, listing, unquote};
pub use discover::{at_path, automatic, discover};
pub use environment::{Variables, variables, without_pager};
pub use exports::{Exports, run_internal_role};
pub use family::{Family, program_name};
pub use host::{Files, Host};
pub use invoke::{InvokeError, Mode, Request, arguments, invocation};
pub use start_up::{Listings, StartUp, Wrapped};
pub use syntax::{parse_bash, parse_powershell};

use crate::files;
use crate::protocol::{Environment, Os, ShellInfo};

/// One installation of a shell.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Shell {
    pub id: String,
    pub name: String,
    pub path: String,
    pub environment: Environment,
    pub family: Family,
}

impl From<Shell> for ShellInfo {
    fn from(Shell { id, name, path, environment, .. }: Shell) -> Self {
        Self { id, name, path, environment }
    }
}

impl Shell {
    /// Derives the shell's ID from `installation`, which must be the same for every path that leads to one
    /// program.
    pub fn new(family: Family, path: &str, installation: &str, environment: Environment) -> Self {
        let identity = match &environment {
            Environment::Wsl { distribution } => format!("{}:{installation}", distribution.to_lowercase()),
            _ => installation.to_owned(),
        };
        let id = format!("{}-{}", family.program(), &files::digest(&identity)[..6]);
        let name =
            if family == Family::Other { family::program_name(path) } else { family.name().to_owned() };
        Self { id, name, path: path.to_owned(), environment, family }
    }

    /// The shell's name, followed by its WSL distribution or container if there is one.
    pub fn label(&self) -> String {
        match &self.environment {
            Environment::Wsl { distribution: place } | Environment::Container { name: place, .. } => {
                format!("{} ({place})", self.name)
            }
            _ => self.name.clone(),
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.environment, Environment::Local { .. })
    }

    pub fn is_on_windows(&self) -> bool {
        matches!(self.environment, Environment::Local { os: Os::Windows, .. })
    }

    /// Identifies the shell to the model: name, path and environment.
    pub fn describe(&self) -> String {
        format!("{} ({}) on {}", self.name, self.path, self.environment)
    }

    /// Tells the model about this shell's syntax and path conventions.
    pub fn advice(&self) -> String {
        let paths = match &self.environment {
            Environment::Wsl { .. } => {
                " Commands run in Linux, and paths in them are not translated: write C:\\x as /mnt/c/x (see wslpath). Discard output with /dev/null, never nul."
            }
            _ if self.is_on_windows() && self.family.is_posix() => {
                " This is an MSYS shell on Windows: write C:\\x as /c/x or 'C:/x'. Discard output with /dev/null, never nul. Arguments that start with / are rewritten for Windows programs; double the slash to prevent that."
            }
            _ => "",
        };
        format!("{}{paths}", self.family.syntax_advice())
    }
}

#[cfg(test)]
pub(crate) mod tests;
