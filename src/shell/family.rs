//! The kinds of shell, and what is particular to each.

use crate::protocol::Syntax;

/// A kind of shell. Shells are listed in the order of these variants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Bash,
    GitBash,
    Sh,
    Zsh,
    Fish,
    Dash,
    Ksh,
    PowerShell,
    WindowsPowerShell,
    Cmd,
    /// The login shell of a remote host, when that shell is none of the above.
    Other,
}

/// The programs that are looked for on every OS.
pub const PROGRAMS: &[(&str, Family)] = &[
    ("bash", Family::Bash),
    ("sh", Family::Sh),
    ("zsh", Family::Zsh),
    ("fish", Family::Fish),
    ("dash", Family::Dash),
    ("ksh", Family::Ksh),
    ("ksh93", Family::Ksh),
    ("pwsh", Family::PowerShell),
    ("pwsh-preview", Family::PowerShell),
];

/// The programs that are looked for only on Windows.
pub const WINDOWS_PROGRAMS: &[(&str, Family)] =
    &[("powershell", Family::WindowsPowerShell), ("cmd", Family::Cmd)];

/// Returns the file name of a Unix or Windows path, in lower case and without `.exe`.
pub fn program_name(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_lowercase();
    name.strip_suffix(".exe").unwrap_or(&name).to_owned()
}

impl Family {
    /// Identifies a family by file name. Links are not followed, because a shell's behaviour depends on the
    /// name that the shell is run under.
    pub fn of_program(path: &str) -> Option<Self> {
        let name = program_name(path);
        PROGRAMS
            .iter()
            .chain(WINDOWS_PROGRAMS)
            .find(|(program, _)| *program == name)
            .map(|(_, family)| *family)
    }

    /// The family's usual program name, without `.exe`.
    pub fn program(self) -> &'static str {
        let family = if self == Self::GitBash { Self::Bash } else { self };
        PROGRAMS
            .iter()
            .chain(WINDOWS_PROGRAMS)
            .find(|(_, listed)| *listed == family)
            .map_or("shell", |(program, _)| program)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "Bash",
            Self::GitBash => "Git Bash",
            Self::Sh => "POSIX sh",
            Self::Zsh => "Zsh",
            Self::Fish => "Fish",
            Self::Dash => "Dash",
            Self::Ksh => "Ksh",
            Self::PowerShell => "PowerShell",
            Self::WindowsPowerShell => "Windows PowerShell",
            Self::Cmd => "Command Prompt",
            Self::Other => "Shell",
        }
    }

    pub fn syntax(self) -> Syntax {
        match self {
            Self::PowerShell | Self::WindowsPowerShell => Syntax::PowerShell,
            Self::Cmd => Syntax::Cmd,
            // As in fish, only plain words are certain to mean what they seem to.
            Self::Fish | Self::Other => Syntax::Fish,
            _ => Syntax::Posix,
        }
    }

    pub fn is_posix(self) -> bool {
        self.syntax() == Syntax::Posix
    }

    /// Tells the model which syntax mistakes to avoid in this family.
    pub(super) fn syntax_advice(self) -> String {
        const POWERSHELL: &str = "Put paths with spaces in single quotes and double an apostrophe: 'C:\\My Folder\\it''s'. Run a quoted program with &. Variables are $env:NAME; the escape character is the backtick, never a backslash. $HOME, $PID and $Host are read-only. There are no heredocs: use @' '@.";
        match self {
            Self::Bash | Self::GitBash => "Quote expansions (\"$x\"). A pipeline's status is its last command's unless you set -o pipefail.".into(),
            Self::Sh | Self::Dash => "POSIX syntax only: no [[ ]], arrays, {a,b}, <( ), &> or source. Use printf, not echo -e.".into(),
            Self::Zsh => "A glob that matches nothing is an error, so quote URLs and patterns. Unquoted $x is not split into words. Arrays start at 1. Do not name a variable path or status.".into(),
            Self::Fish => "Fish is not POSIX: set x 1 (not x=1), (cmd) to substitute, $status (not $?), and if/for/while closed by end. There are no heredocs and no subshells. A glob that matches nothing is an error.".into(),
            Self::Ksh => "Use typeset, not local or declare. Bash's mapfile, shopt and ${x,,} do not exist.".into(),
            Self::PowerShell => POWERSHELL.into(),
            Self::WindowsPowerShell => format!("{POWERSHELL} This is version 5.1, which has no && or ||: write a; if ($?) {{ b }}. Its > writes UTF-16. Stderr is captured, and 2>&1 only garbles it. Its default policy blocks .ps1 files, so write npm.cmd, npx.cmd, pnpm.cmd and yarn.cmd."),
            Self::Cmd => "One line only; chain with && or &. Only double quotes quote, and ^ escapes. Variables are %NAME%, expanded before the line runs. Use dir, type, del and NUL, not Unix commands.".into(),
            Self::Other => "This is not a POSIX shell. For POSIX syntax, use sh -c.".into(),
        }
    }
}
