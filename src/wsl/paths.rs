//! Paths that cross between Windows and a distribution.

use super::WslError;

/// Returns the folder for `wsl.exe --cd`: a Windows path as it is, or the Linux path behind a `\\wsl$` share.
/// Fails if the share belongs to another distribution.
pub fn start_folder(folder: &str, distribution: &str) -> Result<String, WslError> {
    match parse_share(folder).or_else(|| share_behind_drive(folder)) {
        None => Ok(folder
            .strip_prefix(r"\\?\")
            .filter(|rest| rest.get(1..2) == Some(":"))
            .unwrap_or(folder)
            .to_owned()),
        Some((owner, path)) if owner.to_lowercase() == distribution.to_lowercase() => Ok(path),
        Some((owner, _)) => Err(WslError::OtherDistribution {
            folder: folder.to_owned(),
            owner,
            distribution: distribution.to_owned(),
        }),
    }
}

/// The distribution and Linux path of a `\\wsl$` or `\\wsl.localhost` path.
fn parse_share(folder: &str) -> Option<(String, String)> {
    let parts: Vec<_> = folder.split(['\\', '/']).collect();
    let (server, rest) = match &parts[..] {
        ["", "", "?", unc, server, rest @ ..] if unc.eq_ignore_ascii_case("unc") => (server, rest),
        ["", "", server, rest @ ..] => (server, rest),
        _ => return None,
    };
    let (owner, path) = rest.split_first()?;
    ["wsl$", "wsl.localhost"]
        .contains(&server.to_lowercase().as_str())
        .then(|| ((*owner).to_owned(), format!("/{}", path.join("/"))))
}

/// The same for a folder on a drive that is mapped to such a share.
fn share_behind_drive(folder: &str) -> Option<(String, String)> {
    let (root, rest) =
        folder.split_at_checked(3).filter(|(root, _)| cfg!(windows) && root.ends_with(":\\"))?;
    parse_share(std::fs::canonicalize(root).ok()?.join(rest).to_str()?)
}

/// Converts an absolute path in `distribution` to a drive path or a `\\wsl.localhost` path. One in `workspace` starts as
/// that does, whichever of the share's names it uses.
pub fn to_windows(path: &str, distribution: &str, mounts: &str, workspace: &str) -> String {
    let in_workspace = || {
        let root = start_folder(workspace, distribution).ok().filter(|root| root.starts_with('/'))?;
        let rest = path
            .strip_prefix(root.trim_end_matches('/'))
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some(format!("{}{}", workspace.trim_end_matches('\\'), rest.replace('/', "\\")))
    };
    on_drive(path, mounts)
        .or_else(in_workspace)
        .unwrap_or_else(|| format!(r"\\wsl.localhost\{distribution}{}", path.replace('/', "\\")))
}

/// Converts `{mounts}c/x` to `C:\x`. `None` if `path` is not on a mounted drive.
pub fn on_drive(path: &str, mounts: &str) -> Option<String> {
    let rest = path.strip_prefix(mounts)?;
    let (drive, rest) = rest.split_once('/').unwrap_or((rest, ""));
    matches!(drive.as_bytes(), [letter] if letter.is_ascii_alphabetic())
        .then(|| format!("{}:\\{}", drive.to_uppercase(), rest.replace('/', "\\")))
}
