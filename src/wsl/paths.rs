//! Paths that cross between Windows and a distribution.

use super::WslError;

/// The folder to give `--cd`: a Windows path as it is, or the Linux path behind a `\\wsl$` share.
pub fn start_folder(folder: &str, distribution: &str) -> Result<String, WslError> {
    match share(folder) {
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
fn share(folder: &str) -> Option<(String, String)> {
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

/// How Windows reaches an absolute path that a shell in `distribution` sees.
pub fn to_windows(path: &str, distribution: &str, mounts: &str) -> String {
    on_drive(path, mounts)
        .unwrap_or_else(|| format!(r"\\wsl.localhost\{distribution}{}", path.replace('/', "\\")))
}

/// `C:\x` for `c/x` under the folder where drives are mounted.
pub fn on_drive(path: &str, mounts: &str) -> Option<String> {
    let rest = path.strip_prefix(mounts)?;
    let (drive, rest) = rest.split_once('/').unwrap_or((rest, ""));
    matches!(drive.as_bytes(), [letter] if letter.is_ascii_alphabetic())
        .then(|| format!("{}:\\{}", drive.to_uppercase(), rest.replace('/', "\\")))
}
