//! Reads a command's output for signs that the sandbox was in its way, and says what to do about each.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::policy::Policy;
use super::view::{View, Views};
use crate::files::resolve_links;

const LEAVE: &str = "run it again with outside_sandbox: true, which asks the user";
const MOST_LINES: usize = 30;
const MOST_NOTES: usize = 3;

const DENIED: &[&str] =
    &["ermission denied", "EACCES", "peration not permitted", "EPERM", "Access to the path"];
const MISSING: &[&str] = &["o such file", "ENOENT", "not found", "annot find", "does not exist"];
const READ_ONLY: &[&str] = &["ead-only file system", "EROFS", "esource busy", "EBUSY"];
const GIT_CONFIGURATION: &[&str] =
    &["could not write config file", "could not lock config file", "unable to write upstream"];

/// Phrases that programs print, and what the sandbox has to do with them.
const SIGNS: &[(&[&str], &str)] = &[
    (
        &[
            "etwork is unreachable",
            "ENETUNREACH",
            "ould not resolve host",
            "failure in name resolution",
            "EAI_AGAIN",
            "UnknownHostException",
            "nodename nor servname",
        ],
        "Only programs that use the HTTP proxy variables can reach another machine.",
    ),
    (
        &[
            "docker.sock",
            "Docker daemon",
            "podman.sock",
            "authentication agent",
            "connect to bus",
            "error connecting to /",
            "cannot open display",
            ".s.PGSQL",
            "mysqld.sock",
        ],
        "Services outside, such as Docker, ssh-agent or a database's socket file, cannot be reached.",
    ),
    (
        &["no new privileges", "must be owned by uid 0", "changing ownership", "seteuid", "setgroups"],
        "A command cannot act as another user.",
    ),
    (
        &[
            "could not read Username",
            "publickey",
            "failed to sign",
            "gh auth login",
            "Unable to locate credentials",
            "ENEEDAUTH",
        ],
        "The user's keys and logins are withheld.",
    ),
];

/// A command that has run in the sandbox.
pub struct Ran<'a> {
    pub command: &'a str,
    pub folder: &'a Path,
    pub output: &'a str,
    pub has_failed: bool,
    pub took: Duration,
}

impl Ran<'_> {
    /// Whether it is worth looking at every configuration file, which takes about as long as the quickest commands do.
    pub fn may_have_configured(&self) -> bool {
        self.took > Duration::from_millis(5)
            || ["~", "HOME", "/."].iter().any(|sign| self.command.contains(sign))
    }
}

pub fn explain(ran: &Ran, policy: &Policy, covers: &Views) -> Vec<String> {
    let has_any = |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let mut notes = Vec::new();
    // git exits with 0 after some of these.
    if has_any(ran.output, GIT_CONFIGURATION) {
        notes
            .push(String::from("git's configuration is read-only, so it was not changed, though the command's other steps may have been done. Finish with outside_sandbox: true, which asks the user."));
    }
    let is_about_a_file =
        |line: &&str| [DENIED, MISSING, READ_ONLY].iter().any(|phrases| has_any(line, phrases));
    if notes.is_empty() && is_about_a_file(&ran.output) {
        for line in ran.output.lines().rev().filter(is_about_a_file).take(MOST_LINES) {
            let fault = match [MISSING, READ_ONLY].map(|phrases| has_any(line, phrases)) {
                [true, _] => Fault::Missing,
                // Seatbelt has one error for every refusal.
                [_, is_read_only] if is_read_only || cfg!(target_os = "macos") => Fault::ReadOnly,
                _ => Fault::Denied,
            };
            let note = paths_in(line, ran.folder, &policy.inputs.home)
                .find_map(|path| about_path(&path, fault, policy, covers));
            notes.extend(note.filter(|note| !notes.contains(note)));
        }
    }
    if ran.has_failed {
        let signs = SIGNS.iter().filter(|(phrases, _)| has_any(ran.output, phrases));
        notes.extend(signs.map(|(_, reason)| format!("{reason} If this needs that, {LEAVE}.")));
        if notes.is_empty() && has_any(ran.output, &READ_ONLY[..2]) {
            notes.push(format!(
                "Only the workspace, temporary folders and caches can be written. For more, {LEAVE}."
            ));
        }
    }
    notes.truncate(MOST_NOTES);
    notes
}

fn paths_in<'a>(line: &'a str, folder: &'a Path, home: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    // A name in quotes may have spaces.
    let quoted = line.split(['\'', '"', '‘', '’', '`']).skip(1).step_by(2);
    let words = line.split(|c: char| c.is_whitespace() || "'\"‘’`:,()[]".contains(c));
    // The first word is usually the program that complains.
    let candidates = quoted
        .chain(words.skip(usize::from(line.contains(": "))))
        .filter(|word| (2..4096).contains(&word.len()));
    let absolute =
        |word: &str| word.strip_prefix("~/").map_or_else(|| folder.join(word), |rest| home.join(rest));
    candidates.take(40).map(move |word| resolve_links(&absolute(word)))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Missing,
    Denied,
    ReadOnly,
}

/// Why `path` could not be used, if the sandbox is the reason.
pub fn about_path(path: &Path, fault: Fault, policy: &Policy, covers: &Views) -> Option<String> {
    let may_be_write = fault == Fault::ReadOnly;
    let shown = |path: &Path| match path.strip_prefix(&policy.inputs.workspace).unwrap_or(path) {
        inside if inside.as_os_str().is_empty() => "The workspace".into(),
        inside => inside.display().to_string(),
    };
    let is_git =
        |place: &Path| place.iter().any(|part| part == ".git") || policy.git.iter().any(|git| git == place);
    match (covers.of(path), policy.views.of(path)?) {
        (Some((place, View::Hidden)), _) => Some(format!(
            "{} may hold a secret, and is withheld. Do without it, or ask the user to add it to sandbox-read.",
            shown(place)
        )),
        (Some((place, _)), _) if may_be_write && is_git(place) => Some(format!(
            "{} is read-only. A git command that is written out in the command line can write git's data, but not its hooks or configuration. For more, {LEAVE}.",
            shown(place)
        )),
        (Some((place, _)), _) if may_be_write => Some(format!(
            "{} is read-only, as is any file that decides which programs run, is too large to undo, or has a hard link elsewhere. To change it, use edit_file or {LEAVE}.",
            shown(place)
        )),
        (_, (_, View::Read | View::Cache | View::Passage)) if may_be_write => Some(format!(
            "{} is read-only. To write it, {LEAVE}; or the user can add it to sandbox-write.",
            shown(path)
        )),
        (_, (place, view @ (View::Passage | View::Throwaway | View::Temporary | View::Empty))) => {
            let is_special = path.starts_with("/dev") || path.starts_with("/proc");
            // A new file in a passage is refused too.
            let is_real = path.exists() || (*view == View::Passage && fault != Fault::Missing);
            (place != path && is_real && !is_special).then(|| {
                format!(
                    "{} is outside the sandbox. If it is needed, {LEAVE}; or the user can add it to sandbox-read or sandbox-write.",
                    shown(path)
                )
            })
        }
        _ => None,
    }
}
