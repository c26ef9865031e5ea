//! Gives the user's typed commands their aliases and functions, and finds out what those commands export.
//!
//! A start-up file can be slow or wait for input, so it is run once, under a time limit, and what it defined is saved.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::exports::{self, Changes, SAVE_FLAG};
use super::{Family, Shell, Variables, powershell};
use crate::files;
use crate::process::{Bounds, Invocation, Scratch};
use crate::protocol::Syntax;

const BOUNDS: Bounds = Bounds { time: Duration::from_secs(5), bytes: 1 << 20 };

/// Each of these writes `PERI_DEFINITIONS`, a script that defines the same again.
const SAVE_BASH: &str = r#"{ builtin shopt -p extglob globstar; builtin declare -f; builtin alias -p; builtin echo 'shopt -s expand_aliases'; } >|"$PERI_DEFINITIONS""#;
const SAVE_ZSH: &str = r#"{ builtin echo 'unalias -a'; builtin typeset -p fpath; builtin typeset -f; builtin alias -L; } >|"$PERI_DEFINITIONS""#;
const SAVE_FISH: &str = r#"for name in (functions -an); string match -qr '^__?fish' -- $name; or string match -q "$__fish_data_dir/*" -- (functions -D -- $name); or functions -- $name; end >$PERI_DEFINITIONS"#;
/// These cannot print their functions, so the files, now known to finish, are read each time.
const SAVE_POSIX: &str =
    r#"echo '[ ! -r "${ENV:-$HOME/.${0##*/}rc}" ] || . "${ENV:-$HOME/.${0##*/}rc}"' >|"$PERI_DEFINITIONS""#;
const SAVE_POWERSHELL: &str = r#"Set-Content -LiteralPath $env:PERI_DEFINITIONS -Value 'foreach ($PeriProfile in $PROFILE.AllUsersAllHosts, $PROFILE.AllUsersCurrentHost, $PROFILE.CurrentUserAllHosts, $PROFILE.CurrentUserCurrentHost) { if (Test-Path -LiteralPath $PeriProfile) { . $PeriProfile } }'"#;

/// What a shell's start-up file has left.
#[derive(Clone, Default)]
pub struct StartUp {
    definitions: Option<PathBuf>,
    variables: Changes,
}

/// The two files in which a shell lists its variables, before and after something.
pub struct Listings([PathBuf; 2]);

impl Listings {
    fn new(scratch: &Scratch) -> Self {
        Self(["before", "after"].map(|ending| private_file(scratch, ending)))
    }

    fn variables(&self, scratch: &Scratch) -> Variables {
        // `/proc/self/exe` would be the shell.
        let peri = files::resolve_links(scratch.peri());
        let paths: [(&str, &Path); 3] =
            [("PERI_SELF", &peri), ("PERI_BEFORE", &self.0[0]), ("PERI_AFTER", &self.0[1])];
        paths.map(|(name, path)| (name.to_owned(), Some(path.into()))).into()
    }

    /// Call this when the shell has ended.
    pub fn take_changes(&self) -> Option<Changes> {
        exports::take_changes(&self.0[0], &self.0[1])
    }
}

fn private_file(scratch: &Scratch, ending: &str) -> PathBuf {
    scratch.path().join(Scratch::PRIVATE).join(format!("{:016x}.{ending}", fastrand::u64(..)))
}

/// The command that lists the variables in the file that `variable` names.
fn list(syntax: Syntax, variable: &str) -> String {
    match syntax {
        Syntax::PowerShell => format!("& $env:PERI_SELF {SAVE_FLAG} $env:{variable}"),
        _ => format!(r#""$PERI_SELF" {SAVE_FLAG} "${variable}""#),
    }
}

impl StartUp {
    pub fn is_possible(shell: &Shell) -> bool {
        shell.is_local() && !matches!(shell.family, Family::Cmd | Family::Other)
    }

    /// Runs `shell` as an interactive one. The error says why nothing can be taken from it.
    pub async fn read(shell: &Shell, folder: &str, scratch: &Scratch) -> Result<Self, String> {
        let syntax = shell.family.syntax();
        let (flags, save) = match shell.family {
            Family::Bash | Family::GitBash => (["-i", "-c"], SAVE_BASH),
            Family::Zsh => (["-i", "-c"], SAVE_ZSH),
            Family::Fish => (["-i", "-c"], SAVE_FISH),
            _ if syntax == Syntax::PowerShell => (["-NonInteractive", "-Command"], SAVE_POWERSHELL),
            _ => (["-i", "-c"], SAVE_POSIX),
        };
        let spawner = scratch.spawner();
        let (listings, definitions) = (Listings::new(scratch), private_file(scratch, "ps1"));
        files::create_folder(&scratch.path().join(Scratch::PRIVATE)).map_err(|error| error.to_string())?;
        exports::save(&listings.0[0]).map_err(|error| error.to_string())?;
        let mut env = listings.variables(scratch);
        env.push(("PERI_DEFINITIONS".into(), Some(definitions.clone().into())));
        let script = format!("{save}; {}", list(syntax, "PERI_AFTER"));
        let args = flags.into_iter().map(str::to_owned).chain([script]).collect();
        let invocation = Invocation {
            program: shell.path.clone().into(),
            args,
            folder: folder.into(),
            env,
            ..Invocation::default()
        };
        let finished = spawner.collect(&invocation, BOUNDS).await;
        let variables = listings.take_changes();
        finished.map_err(|error| error.to_string())?;
        Ok(Self { variables: variables.ok_or("it ends the shell")?, definitions: Some(definitions) })
    }

    /// Returns a command that runs `command` after the definitions, the variables that it needs, and where it will list
    /// what it exports.
    pub fn wrap(&self, shell: &Shell, command: &str, scratch: &Scratch) -> (String, Variables, Listings) {
        let syntax = shell.family.syntax();
        let listings = Listings::new(scratch);
        let mut variables = exports::as_variables(&self.variables);
        variables.extend(listings.variables(scratch));
        variables.push(("PERI_DEFINITIONS".into(), self.definitions.clone().map(Into::into)));
        let (before, after) = (list(syntax, "PERI_BEFORE"), list(syntax, "PERI_AFTER"));
        let define = |script| if self.definitions.is_some() { script } else { "" };
        if syntax == Syntax::PowerShell {
            let define = define("try { . $env:PERI_DEFINITIONS *>$null } catch { }; ");
            return (powershell::between(&format!("{define}{before}"), command, &after), variables, listings);
        }
        // Only what `eval` reads is read after the aliases have been defined.
        variables.push(("PERI_COMMAND".into(), Some(command.into())));
        let script = if syntax == Syntax::Fish {
            let define = define("source $PERI_DEFINITIONS &>/dev/null; ");
            format!(
                "{define}{before}; function __peri_end --on-event fish_exit; {after}; end; eval $PERI_COMMAND"
            )
        } else {
            let define = define(r#". "$PERI_DEFINITIONS" >/dev/null 2>&1 </dev/null; "#);
            format!(r#"{define}{before}; trap '{after}' EXIT; eval " $PERI_COMMAND""#)
        };
        (script, variables, listings)
    }
}
