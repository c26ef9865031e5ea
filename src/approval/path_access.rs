//! Which files an argument reaches, and whether those may be used without a question.

use std::path::{Component, Path, PathBuf};

use glob::{MatchOptions, Pattern};
use ignore::WalkBuilder;

use super::Reason;
use crate::files::resolve_links;
use crate::process::{Collected, Invocation};
use crate::secrets::files::{has_component, is_in_secret_folder, is_secret};
use crate::shell::Host;

/// A command that reaches more files than this is asked about instead of checked.
const MOST_FILES: usize = 200_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// Names and sizes only.
    Listing,
    Contents,
    Write,
}

/// Whether commands in the sandbox can use a path, with its links resolved, and with `true` write it.
pub type SandboxAccess<'a> = &'a (dyn Fn(&Path, bool) -> bool + Sync);

pub struct Workspace<'a> {
    /// With its links resolved, as is `logs`.
    pub root: &'a Path,
    pub logs: &'a Path,
    /// The folders of skills, which may be read.
    pub skills: &'a [PathBuf],
    /// Peri's own settings, in case the workspace contains them.
    pub config: &'a Path,
    pub host: &'a Host,
    /// Turns `~` and absolute paths in the selected shell's form into this machine's.
    pub resolve: &'a (dyn Fn(&str) -> String + Sync),
    /// Runs a program to its end. `None` if it cannot be started, takes too long, or the turn is interrupted.
    pub run: &'a (dyn Fn(Invocation) -> Option<Collected> + Sync),
    /// `None` unless commands run in the sandbox.
    pub sandbox: Option<SandboxAccess<'a>>,
}

impl Workspace<'_> {
    pub(super) fn join(&self, folder: &Path, path: &str) -> PathBuf {
        if path.starts_with('/') { (self.resolve)(path).into() } else { folder.join(path) }
    }

    /// `path` as the user is shown it.
    pub(super) fn shown(&self, path: &Path) -> String {
        let inside = path.strip_prefix(self.root).ok().filter(|inside| !inside.as_os_str().is_empty());
        inside.unwrap_or(path).display().to_string()
    }

    pub(super) fn check(&self, path: &Path, access: Access) -> Result<(), Reason> {
        let shown = || self.shown(path);
        let outside = || Err(Reason::Outside(shown()));
        // Even looking at a network path would sign in to its server, and /proc/self is not the command's.
        let is_network = path.to_string_lossy().starts_with(r"\\") && !path.starts_with(self.root);
        if is_network
            || (path.starts_with("/proc") || path.starts_with("/dev")) && !path.starts_with(self.root)
        {
            return outside();
        }
        let nearest = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
        if nearest.is_some_and(|existing| existing.canonicalize().is_err()) {
            return Err(Reason::BrokenLink(shown()));
        }
        let real = resolve_links(path);
        let is_log =
            real.starts_with(self.logs) && real.extension().is_some_and(|extension| extension == "log");
        let Ok(inside) = real.strip_prefix(self.root) else {
            let is_skills = self.skills.iter().any(|skill| real.starts_with(skill)) && !is_secret(&real);
            return if (is_log || is_skills) && access != Access::Write { Ok(()) } else { outside() };
        };
        let written = path.strip_prefix(self.root).unwrap_or(inside);
        let is_either = |test: &dyn Fn(&Path) -> bool| test(inside) || test(written);
        match access {
            Access::Listing => Ok(()),
            Access::Write
                if is_either(&|path| has_component(path, &[".git", ".periwinkle"]))
                    || self.start_up_files().any(|place| real.starts_with(place)) =>
            {
                Err(Reason::ControlsPrograms(shown()))
            }
            _ if is_either(&is_in_secret_folder) || is_secret(&real) || is_secret(path) => {
                Err(Reason::Secret(shown()))
            }
            _ if self.is_personal(&real) => Err(Reason::Personal(shown())),
            Access::Write if has_other_links(&real) => Err(Reason::HardLink(shown())),
            _ => Ok(()),
        }
    }

    pub(super) fn home(&self) -> Option<PathBuf> {
        self.host.variable(if self.host.is_windows() { "USERPROFILE" } else { "HOME" }).map(PathBuf::from)
    }

    /// The home folder, if the workspace contains it.
    fn personal_folder(&self) -> Option<PathBuf> {
        Some(resolve_links(&self.home()?)).filter(|home| home.starts_with(self.root))
    }

    pub(super) fn is_personal(&self, real: &Path) -> bool {
        self.personal_folder().is_some_and(|home| is_personal(real, &home))
    }

    /// What peri or a shell reads as it starts. In a repository of dotfiles, links lead from there into the workspace.
    pub(super) fn start_up_files(&self) -> impl Iterator<Item = PathBuf> {
        let named = |variable| self.host.variable(variable).map(PathBuf::from);
        let home = self.home().unwrap_or_default();
        let fish = named("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("fish");
        let zshenv = named("ZDOTDIR").unwrap_or(home).join(".zshenv");
        let places = [self.config.to_owned(), zshenv, fish.join("config.fish"), fish];
        places.into_iter().chain(named("BASH_ENV")).map(|place| resolve_links(&place))
    }

    /// Checks every file that `walk` finds under `path`.
    pub(super) fn check_tree(
        &self,
        path: &Path,
        walk: &WalkBuilder,
        is_read: impl Fn(&Path) -> bool,
    ) -> Result<(), Reason> {
        self.check(path, Access::Contents)?;
        let home = self.personal_folder();
        let real_start = resolve_links(path);
        for (count, entry) in walk.build().flatten().enumerate() {
            if count > MOST_FILES {
                return Err(Reason::TooManyFiles(path.display().to_string()));
            }
            let file = entry.path();
            // A quick look by name spares most files the full check, which follows links.
            let is_suspect = || {
                let real = real_start.join(file.strip_prefix(path).unwrap_or(file));
                is_secret(file)
                    || is_in_secret_folder(real.strip_prefix(self.root).unwrap_or(&real))
                    || home.as_ref().is_some_and(|home| is_personal(&real, home))
            };
            if entry.file_type().is_some_and(|kind| kind.is_file()) && is_suspect() && is_read(file) {
                self.check(file, Access::Contents)?;
            }
        }
        Ok(())
    }

    /// Every path that a shell might match, and perhaps more, as it would be written.
    pub(super) fn expand(
        &self,
        folder: &Path,
        pattern: &str,
        matches_hidden: bool,
    ) -> Result<Vec<String>, Reason> {
        let unclear = || Reason::UnclearGlob(pattern.to_owned());
        let options = MatchOptions {
            case_sensitive: false,
            require_literal_separator: true,
            require_literal_leading_dot: !matches_hidden,
        };
        let mut found = vec![PathBuf::new()];
        let mut budget = MOST_FILES;
        for component in Path::new(pattern).components() {
            let text = component.as_os_str().to_string_lossy();
            if !matches!(component, Component::Normal(_)) || !text.contains(['*', '?', '[']) {
                found.iter_mut().for_each(|path| path.push(component));
                continue;
            }
            if text.contains("**") && text != "**" {
                // In fish this crosses slashes.
                return Err(unclear());
            }
            let matcher = Pattern::new(&widen(&text)).map_err(|_| unclear())?;
            let mut next = if text == "**" { found.clone() } else { Vec::new() };
            for parent in found {
                let real = self.join(folder, &parent.to_string_lossy());
                self.check(&real, Access::Listing)?;
                let mut walk = WalkBuilder::new(&real);
                for entry in walk
                    .standard_filters(false)
                    .hidden(text == "**" && !matches_hidden)
                    .max_depth((!text.contains("**")).then_some(1))
                    .build()
                    .flatten()
                    .skip(1)
                {
                    budget = budget.checked_sub(1).ok_or_else(unclear)?;
                    let name = entry.file_name().to_str().ok_or_else(unclear)?;
                    next.extend(
                        entry
                            .path()
                            .strip_prefix(&real)
                            .ok()
                            .filter(|_| matcher.matches_with(name, options))
                            .map(|rest| parent.join(rest)),
                    );
                }
                // Some shells let `.*` match the parent folder.
                next.extend((text.starts_with('.') && matcher.matches("..")).then(|| parent.join("..")));
            }
            found = next;
        }
        Ok(found
            .iter()
            .map(|path| path.to_string_lossy().into_owned())
            .filter(|path| !path.is_empty())
            .collect())
    }

    /// Whether running `program` in `folder` would start a file from the workspace.
    pub(super) fn supplies(&self, program: &str, folder: &Path, searches_folder: bool) -> bool {
        let path = self.host.variable("PATH").unwrap_or_default();
        let entries = searches_folder
            .then(PathBuf::new)
            .into_iter()
            .chain(std::env::split_paths(path))
            .map(|entry| folder.join(entry));
        let endings: &[_] = if self.host.is_windows() {
            &["", ".exe", ".com", ".bat", ".cmd", ".ps1", ".js", ".vbs"]
        } else {
            &[""]
        };
        let mut candidates = entries
            .flat_map(|entry| endings.iter().map(move |ending| entry.join(format!("{program}{ending}"))));
        // When the workspace is `/`, the system's own programs are not the repository's.
        self.root.parent().is_some()
            && candidates.find(|candidate| candidate.is_file()).is_some_and(|found| {
                found.parent().is_some_and(|entry| resolve_links(entry).starts_with(self.root))
            })
    }
}

/// Shells differ on brackets and on `**`, so those become wildcards that match at least as much.
fn widen(pattern: &str) -> String {
    let mut pattern = match pattern.split_once('[') {
        Some((before, rest)) => {
            format!("{before}*{}", rest.rsplit_once(']').map_or(rest, |(_, after)| after).replace('[', "?"))
        }
        None => pattern.to_owned(),
    };
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    pattern
}

/// Whether `real` is among the settings, histories and logins that programs keep in the home folder.
fn is_personal(real: &Path, home: &Path) -> bool {
    let first = real.strip_prefix(home).ok().and_then(|inside| inside.iter().next()).unwrap_or_default();
    first.as_encoded_bytes().starts_with(b".")
        || ["Library", "AppData"].iter().any(|name| first.eq_ignore_ascii_case(name))
}

/// Whether the file has another name, which could be anywhere.
fn has_other_links(path: &Path) -> bool {
    let file = Some(path).filter(|path| path.is_file()).and_then(|path| std::fs::File::open(path).ok());
    file.is_some_and(|file| crate::files::link_count(&file).is_ok_and(|count| count > 1))
}
