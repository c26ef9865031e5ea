//! Shells inside WSL, as seen from Windows: what to ask `wsl.exe`, and how to read its replies.

mod paths;

use std::sync::Arc;
use std::time::Duration;

pub use paths::{on_drive, start_folder, to_windows};

use crate::process::{Bounds, Exit, Invocation, Io, RunError, Scratch};
use crate::protocol::Environment;
use crate::shell::{Host, Request, Shell, far, wrapper};

pub const LIST_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough for a stopped distribution to start.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(8);

/// Prints the mount point of the drives.
const FIND_DRIVES: &str = r#"printf 'drive\t%s\n' "$(wslpath -u 'C:\' 2>/dev/null)""#;

#[derive(Debug, thiserror::Error)]
pub enum WslError {
    #[error("wsl.exe did not {what} within {} seconds", .limit.as_secs_f32())]
    TimedOut { what: String, limit: Duration },
    #[error("wsl.exe could not {what}: {message}")]
    Failed { what: String, message: String },
    #[error("{folder} is inside the distribution {owner}, so a shell in {distribution} cannot work there")]
    OtherDistribution { folder: String, owner: String, distribution: String },
}

/// What one probe found.
#[derive(Debug, Clone, PartialEq)]
pub struct Distribution {
    pub name: String,
    pub shells: Vec<Shell>,
    /// Where Windows drives are mounted, such as `/mnt/`.
    pub mounts: String,
}

#[derive(Clone)]
pub struct Wsl {
    pub program: String,
    pub scratch: Arc<Scratch>,
    pub list_timeout: Duration,
    pub probe_timeout: Duration,
}

impl Wsl {
    /// `None` unless this is Windows and it has `wsl.exe`.
    pub fn find(host: &Host, scratch: Arc<Scratch>) -> Option<Self> {
        let in_system = || {
            Some(format!(r"{}\System32\wsl.exe", host.variable("SystemRoot")?))
                .filter(|path| host.files.program(path).is_some())
        };
        let program = host.is_windows().then(|| host.find_on_path("wsl").or_else(in_system))??;
        Some(Self { program, scratch, list_timeout: LIST_TIMEOUT, probe_timeout: PROBE_TIMEOUT })
    }

    /// The names of the installed distributions. None of them is started.
    pub async fn list(&self) -> Result<Vec<String>, WslError> {
        let text = self
            .ask(&["--list", "--quiet"], encoding_rs::UTF_16LE, "list the distributions", self.list_timeout)
            .await?;
        Ok(text.lines().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    pub async fn probe(&self, name: &str) -> Result<Distribution, WslError> {
        let script = format!("{FIND_DRIVES}; {}", far::probe());
        let [option, value] = choose(name);
        let args = [&option, &value, "--exec", "/bin/sh", "-c", &script];
        let text = self.ask(&args, encoding_rs::UTF_8, &format!("open {name}"), self.probe_timeout).await?;
        Ok(Distribution::from_probe(name, &text))
    }

    async fn ask(
        &self,
        args: &[&str],
        encoding: &'static encoding_rs::Encoding,
        what: &str,
        limit: Duration,
    ) -> Result<String, WslError> {
        let invocation = Invocation {
            program: self.program.clone().into(),
            args: args.iter().map(|&arg| arg.to_owned()).collect(),
            folder: std::env::temp_dir(),
            // This variable alone decides how wsl.exe writes its own text.
            env: vec![("WSL_UTF8".into(), (encoding == encoding_rs::UTF_8).then(|| "1".into()))],
            io: Io::TwoPipes,
            ..Invocation::default()
        };
        let failed = |message: String| WslError::Failed { what: what.to_owned(), message };
        let output =
            match self.scratch.spawner().collect(&invocation, Bounds { time: limit, bytes: 1 << 20 }).await {
                Ok(output) => output,
                Err(RunError::TimedOut(_)) => {
                    return Err(WslError::TimedOut { what: what.to_owned(), limit });
                }
                Err(error) => return Err(failed(error.to_string())),
            };
        let [text, errors] =
            [&output.stdout, &output.stderr].map(|bytes| encoding.decode(bytes).0.into_owned());
        if output.exit == Exit::Code(0) {
            Ok(text)
        } else {
            Err(failed(format!("{} ({})", (text + &errors).trim().replace("\r\n", " "), output.exit)))
        }
    }

    /// `request.folder` is a Windows path, or a Linux one if it starts with `/`.
    pub fn invocation(
        &self,
        shell: &Shell,
        distribution: &str,
        request: &Request,
    ) -> Result<Invocation, WslError> {
        let folder = start_folder(request.folder, distribution)?;
        let failure = format!("wsl.exe ended without running the command to its end in {distribution}");
        let (far, relay) =
            wrapper::wrap(shell, &Request { folder: &folder, ..request.clone() }, true, failure);
        // Removed keys must not cross through WSLENV either.
        let mut env: Vec<_> =
            request.variables.iter().filter(|(_, value)| value.is_none()).cloned().collect();
        env.push(("WSL_UTF8".into(), Some("1".into())));
        Ok(Invocation {
            program: self.program.clone().into(),
            args: choose(distribution)
                .into_iter()
                .chain(["--cd", &folder, "--exec"].map(str::to_owned))
                .chain(far)
                .collect(),
            raw_tail: None,
            folder: std::env::temp_dir(),
            env,
            io: request.mode.io(true),
            relay: Some(relay),
        })
    }
}

/// The arguments that choose a distribution. wsl.exe ends a name at its first blank, quoted or not, so such a one goes
/// by its ID.
fn choose(name: &str) -> [String; 2] {
    match name.contains(char::is_whitespace).then(|| registered_id(name)).flatten() {
        Some(id) => ["--distribution-id".into(), id],
        None => ["--distribution".into(), name.into()],
    }
}

#[cfg(windows)]
fn registered_id(name: &str) -> Option<String> {
    let user = winreg::RegKey::predef(winreg::enums::HKEY_CURRENT_USER);
    let all = user.open_subkey(r"Software\Microsoft\Windows\CurrentVersion\Lxss").ok()?;
    let name_of = |id: &String| all.open_subkey(id)?.get_value::<String, _>("DistributionName");
    all.enum_keys()
        .flatten()
        .find(|id| name_of(id).is_ok_and(|known| known.to_lowercase() == name.to_lowercase()))
}

#[cfg(unix)]
fn registered_id(_: &str) -> Option<String> {
    None
}

impl Distribution {
    fn from_probe(name: &str, text: &str) -> Self {
        let drive = text.lines().find_map(|line| line.strip_prefix("drive\t"));
        let mounts = drive.and_then(|drive| drive.trim_end_matches('/').strip_suffix('c')).unwrap_or("/mnt/");
        let shells = far::shells(text, &Environment::Wsl { distribution: name.to_owned() });
        Self { name: name.to_owned(), shells, mounts: mounts.to_owned() }
    }
}

#[cfg(test)]
mod tests;
