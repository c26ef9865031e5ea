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

/// `true` leaves the file as it is: git then keeps a prepared message and aborts on an empty one.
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

/// These describe peri's own terminal, which is not the command's.
const OUR_TERMINAL: &[(&str, Option<&str>)] = &[("GPG_TTY", None), ("COLUMNS", None), ("LINES", None)];

const OWN_TERMINAL: &[(&str, Option<&str>)] = &[("TERM", Some("xterm-256color"))];

/// A command can still set any of these for itself.
pub fn variables(mode: Mode) -> Variables {
    let groups: &[_] = match mode {
        Mode::Foreground | Mode::Background => &[OUR_TERMINAL, NO_PAGER, NO_EDITOR, NO_PROMPT],
        Mode::Terminal { attended: false, .. } => &[OUR_TERMINAL, OWN_TERMINAL, NO_PAGER, NO_EDITOR],
        Mode::Terminal { attended: true, .. } => &[OUR_TERMINAL, OWN_TERMINAL],
    };
    groups
        .iter()
        .copied()
        .flatten()
        .map(|(name, value)| ((*name).to_owned(), value.map(OsString::from)))
        .collect()
}
