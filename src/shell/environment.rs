//! The variables that keep a command from waiting for a person who is not there.

use std::ffi::OsString;

use super::Mode;

/// Changes to an environment; `None` removes a variable.
pub type Variables = Vec<(String, Option<OsString>)>;

const NO_PAGER: &[(&str, Option<&str>)] = &[
    ("PAGER", Some("cat")),
    ("GIT_PAGER", Some("cat")),
    ("MANPAGER", Some("cat")),
    ("GH_PAGER", Some("cat")),
    ("AWS_PAGER", Some("")),
    ("BAT_PAGER", Some("")),
    ("PSQL_PAGER", Some("")),
    ("SYSTEMD_PAGER", Some("")),
];

/// The `true` program leaves the file unchanged: git then keeps a prepared message and aborts on an empty
/// one.
const NO_EDITOR: &[(&str, Option<&str>)] = &[
    ("EDITOR", Some("true")),
    ("VISUAL", Some("true")),
    ("GIT_EDITOR", Some("true")),
    ("GIT_SEQUENCE_EDITOR", Some("true")),
];

const NO_PROMPT: &[(&str, Option<&str>)] = &[
    ("GIT_TERMINAL_PROMPT", Some("0")),
    ("GIT_ASKPASS", Some("")),
    ("GCM_INTERACTIVE", Some("never")),
    ("SSH_ASKPASS_REQUIRE", Some("never")),
    ("SUDO_ASKPASS", None),
    ("DEBIAN_FRONTEND", Some("noninteractive")),
];

/// Variables that describe peri's own terminal, which is not the command's.
const UNSET_PERI_TERMINAL: &[(&str, Option<&str>)] = &[("COLUMNS", None), ("LINES", None)];

/// Python would hold back what it prints to a pipe, and lose that if it is stopped.
const PIPED: &[(&str, Option<&str>)] = &[("GPG_TTY", None), ("PYTHONUNBUFFERED", Some("1"))];

const PTY_TERM: &[(&str, Option<&str>)] = &[("TERM", Some("xterm-256color"))];

/// Returns the environment changes for a command run in `mode`. The command can still override any of them.
pub fn variables(mode: Mode) -> Variables {
    let groups: &[_] = match mode {
        Mode::Foreground | Mode::Background => &[UNSET_PERI_TERMINAL, PIPED, NO_PAGER, NO_EDITOR, NO_PROMPT],
        Mode::Terminal { attended: false, .. } => &[UNSET_PERI_TERMINAL, PTY_TERM, NO_PAGER, NO_EDITOR],
        Mode::Terminal { attended: true, .. } => &[UNSET_PERI_TERMINAL, PTY_TERM],
    };
    groups.iter().flat_map(|group| changes(group)).collect()
}

pub fn without_pager() -> Variables {
    changes(NO_PAGER)
}

fn changes(group: &[(&str, Option<&str>)]) -> Variables {
    group.iter().map(|(name, value)| ((*name).to_owned(), value.map(OsString::from))).collect()
}
