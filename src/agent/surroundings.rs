//! What the model would otherwise spend calls finding out about the machine.

use std::path::Path;
use std::time::Duration;

use crate::files::{self, resolve_links};
use crate::process::{Bounds, Invocation};
use crate::protocol::{Environment, Os};
use crate::shell::{Family, Shell};
use crate::tools::Executor;

const VERSION_BOUNDS: Bounds = Bounds { time: Duration::from_secs(3), bytes: 4096 };
const OLD_BASH: &str = "Bash 3.2 has no declare -A, mapfile, ${x,,}, ${a[-1]}, ** or |&.";
const BSD_TOOLS: &str = "Tools are BSD's, not GNU's: write sed -i '', stat -f and date -v. There is no timeout, grep -P or find -printf.";

/// A few lines for the prompt. They are kept for as long as the conversation and the shell are, so that providers can
/// cache the prompt.
pub async fn describe(tools: &Executor, shell: &Shell, data_folder: &Path) -> String {
    let mut lines = vec![format!("Date: {}", chrono::Local::now().date_naive())];
    let version = version(tools, shell, data_folder).await;
    lines.extend(version.as_ref().map(|version| format!("Shell version: {version}")));
    lines.extend(is_old_bash(shell, version.as_deref()).then(|| OLD_BASH.into()));
    match &shell.environment {
        Environment::Local { os, .. } => lines.push(format!("System: {}", system(*os))),
        Environment::Remote { os, .. } if os.contains("Darwin") || os.contains("BSD") => {
            lines.push(BSD_TOOLS.into())
        }
        Environment::Container { system, .. } => lines.push(format!("System: {system}")),
        Environment::Remote { .. } | Environment::Wsl { .. } => {}
    }
    let backend = tools.backend();
    if backend.is_throw_away() {
        lines.push(
            "Only the workspace is the user's. All else goes with the container when peri exits.".into(),
        );
    }
    if backend.shares_our_files() {
        let top = crate::files::repository_top(Path::new(backend.workspace()));
        let top = top.filter(|top| backend.is_here(&top.to_string_lossy()));
        lines.push(match top {
            None => "Git repository: no".into(),
            Some(top) if top == Path::new(backend.workspace()) => "Git repository: yes".into(),
            Some(top) => format!("Git repository: yes, at {}", top.display()),
        });
    }
    lines.join("\n")
}

/// A remote shell is not asked for its version, but macOS has only ever had one in `/bin`.
fn is_old_bash(shell: &Shell, version: Option<&str>) -> bool {
    let is_remote_mac = matches!(&shell.environment, Environment::Remote { os, .. } if os == "Darwin");
    shell.family == Family::Bash
        && version.map_or(is_remote_mac && shell.path == "/bin/bash", |version| version.starts_with("3."))
}

fn system(os: Os) -> String {
    let text = |path: &str| files::decode(&files::read(path.as_ref(), 1 << 16).unwrap_or_default());
    let processor = std::env::consts::ARCH;
    match os {
        Os::Windows => format!("Windows, {processor}"),
        Os::Mac => {
            let list = text("/System/Library/CoreServices/SystemVersion.plist");
            let version =
                list.split("<key>ProductVersion</key>").nth(1).and_then(|rest| rest.split(['>', '<']).nth(2));
            format!("macOS {}, {processor}\n{BSD_TOOLS}", version.unwrap_or_default())
        }
        Os::Linux => {
            let release = text("/etc/os-release");
            let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux");
            let tools = if resolve_links("/bin/ls".as_ref()).ends_with("busybox") {
                "BusyBox tools (not GNU)"
            } else {
                "GNU tools"
            };
            format!("{}, {processor}, {tools}", name.trim_matches('"'))
        }
    }
}

/// Asks a local shell for its version, once for each build of it, since PowerShell is slow to answer.
async fn version(tools: &Executor, shell: &Shell, data_folder: &Path) -> Option<String> {
    let can_say = matches!(
        shell.family,
        Family::Bash | Family::GitBash | Family::Zsh | Family::Fish | Family::PowerShell
    );
    let program = Path::new(&shell.path).metadata().ok().filter(|_| can_say && shell.is_local())?;
    let build = files::digest(&format!("{} {} {:?}", shell.path, program.len(), program.modified().ok()));
    let remembered = data_folder.join("shell-versions").join(build);
    let version = match files::read(&remembered, 100) {
        Ok(bytes) => files::decode(&bytes),
        Err(_) => {
            let folder = tools.backend().workspace().into();
            let invocation = Invocation {
                program: shell.path.clone().into(),
                args: vec!["--version".into()],
                folder,
                ..Invocation::default()
            };
            let answer = tools.jobs().scratch().spawner().collect(&invocation, VERSION_BOUNDS).await;
            let answer = answer.map(|answer| files::decode(&answer.stdout)).unwrap_or_default();
            let mut numbers = answer.split(|c: char| !c.is_ascii_digit() && c != '.');
            let version = numbers
                .find(|word| word.trim_matches('.').contains('.') && word.len() < 20)
                .unwrap_or_default();
            // Without the file, the shell is asked again next time.
            let _ = files::replace(&remembered, version);
            version.to_owned()
        }
    };
    Some(version).filter(|version| !version.is_empty())
}
