//! Finds the shells on this machine by looking at files. None of them is run.

use super::family::{PROGRAMS, WINDOWS_PROGRAMS};
use super::{Family, Host, Shell};

/// Lists the installed shells, grouped by family. Each installation appears once, under the first path found.
pub fn discover(host: &Host) -> Vec<Shell> {
    arranged(candidates(host, |_| true))
}

/// Keeps the first of each installation, and groups them by family.
pub(super) fn arranged(found: impl Iterator<Item = Shell>) -> Vec<Shell> {
    let mut shells: Vec<Shell> = Vec::new();
    for shell in found {
        if !shells.iter().any(|known| known.id == shell.id) {
            shells.push(shell);
        }
    }
    shells.sort_by_key(|shell| shell.family);
    shells
}

/// Picks the default shell. `SHELL` does not decide the family, since models write Bash best.
pub fn automatic(host: &Host) -> Option<Shell> {
    let preferred: &[Family] = if host.is_windows() {
        &[Family::PowerShell, Family::WindowsPowerShell, Family::GitBash, Family::Cmd]
    } else {
        &[Family::Bash, Family::Sh]
    };
    preferred.iter().find_map(|&wanted| {
        candidates(host, move |program| program == wanted.program()).find(|shell| shell.family == wanted)
    })
}

/// The shell at an absolute path, whether or not discovery would look there.
pub fn at_path(host: &Host, path: &str) -> Option<Shell> {
    let family = Family::of_program(path).filter(|_| host.is_absolute(path))?;
    let installation = host.fold_case(&host.files.program(path)?);
    let shell = |family, path| Some(Shell::new(family, path, &installation, host.environment()));
    if !host.is_windows() {
        return match family {
            Family::Cmd => None,
            // PowerShell's snap has this name. A `powershell.exe` seen from inside WSL is not a Linux shell.
            Family::WindowsPowerShell if !path.ends_with(".exe") => shell(Family::PowerShell, path),
            _ if path.ends_with(".exe") => None,
            _ => shell(family, path),
        };
    }
    let path = path.replace('/', "\\");
    if family != Family::Bash {
        return shell(family, &path);
    }
    if path
        .split('\\')
        .any(|part| ["system32", "sysnative", "windowsapps"].contains(&part.to_lowercase().as_str()))
    {
        // A `bash.exe` in these folders starts WSL.
        return None;
    }
    let exists = |path: String| host.files.program(&path).map(|_| path);
    let root = parent(parent(&path));
    // Git's `bin\bash.exe` sets up PATH and then starts its `usr\bin\bash.exe`: one installation.
    if root.to_lowercase().ends_with("\\usr")
        && let Some(front) = exists(format!("{}\\bin\\bash.exe", parent(root)))
    {
        return at_path(host, &front);
    }
    let is_git = root.to_lowercase().ends_with("git") || exists(format!("{root}\\cmd\\git.exe")).is_some();
    shell(if is_git { Family::GitBash } else { Family::Bash }, &path)
}

fn parent(path: &str) -> &str {
    path.trim_end_matches('\\').rsplit_once('\\').map_or(path, |(parent, _)| parent)
}

/// Yields shells from PATH, `SHELL` and the usual locations, in that order; `wanted` narrows only the PATH
/// search. Lazy, so that finding the default stops at the first hit.
fn candidates<'a>(host: &'a Host, wanted: impl Fn(&str) -> bool + 'a) -> impl Iterator<Item = Shell> + 'a {
    let windows_only = if host.is_windows() { WINDOWS_PROGRAMS } else { &[] };
    let programs = PROGRAMS.iter().chain(windows_only).map(|(program, _)| *program);
    let programs: Vec<_> = programs.filter(|program| wanted(program)).collect();
    let on_path = host.path_folders().flat_map(move |folder| {
        programs.iter().map(|program| host.program_in(folder, program)).collect::<Vec<_>>()
    });
    let locations = if host.is_windows() { windows_locations } else { unix_locations };
    let elsewhere = std::iter::once_with(move || locations(host)).flatten();
    on_path
        .chain(host.variable("SHELL").map(str::to_owned))
        .chain(elsewhere)
        .filter_map(|path| at_path(host, &path))
}

fn unix_locations(host: &Host) -> Vec<String> {
    let listed = host.files.text("/etc/shells").unwrap_or_default();
    listed
        .lines()
        .filter_map(|line| line.split('#').next())
        .map(str::trim)
        .chain(["/bin/bash", "/bin/sh"])
        .map(str::to_owned)
        .collect()
}

fn windows_locations(host: &Host) -> Vec<String> {
    let usual = [
        ("ProgramFiles", r"PowerShell\7\pwsh.exe"),
        ("ProgramFiles(x86)", r"PowerShell\7\pwsh.exe"),
        ("LOCALAPPDATA", r"Microsoft\WindowsApps\pwsh.exe"),
        ("ProgramFiles", r"PowerShell\7-preview\pwsh.exe"),
        ("SystemRoot", r"System32\WindowsPowerShell\v1.0\powershell.exe"),
        ("ProgramFiles", r"Git\bin\bash.exe"),
        ("ProgramFiles(x86)", r"Git\bin\bash.exe"),
        ("LOCALAPPDATA", r"Programs\Git\bin\bash.exe"),
        ("SystemRoot", r"System32\cmd.exe"),
    ];
    let usual =
        usual.iter().filter_map(|(variable, rest)| Some(format!("{}\\{rest}", host.variable(variable)?)));
    // Git's installer puts only its `cmd` folder on PATH.
    let beside_git = host.find_on_path("git").map(|git| format!("{}\\bin\\bash.exe", parent(parent(&git))));
    usual.chain(beside_git).collect()
}
