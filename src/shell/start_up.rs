//! Gives the user's typed commands their aliases and functions, and finds out what those commands export.
//!
//! A start-up file can be slow or wait for input, so it is run once, under a time limit, and what it defined is saved.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::exports::{self, Changes, SAVE_FLAG};
use super::{Family, Mode, Shell, Variables, powershell};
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

/// Nothing can be saved behind a relay, so there the shell is started again as an interactive one. POSIX shells and
/// fish read this alike.
const AS_INTERACTIVE: &str =
    r#"exec env PERI_HERE="$PWD" "$PERI_SHELL" -i -c 'cd "$PERI_HERE" >/dev/null && eval " $PERI_TYPED"'"#;
const ENDS_SHELL: &str = "it ends the shell";
const READY: &str = "peri-ready";

/// What a shell's start-up file has left.
#[derive(Clone, Default)]
pub struct StartUp {
    definitions: Option<PathBuf>,
    variables: Changes,
    /// The shell is behind a relay, and its start-up file has been seen to finish.
    is_interactive: bool,
}

/// A typed command, as its shell is to be given it.
pub struct Wrapped {
    pub text: String,
    pub variables: Variables,
    /// Where it will list what it exports, if that can be found out.
    pub listings: Option<Listings>,
}

impl Wrapped {
    pub fn unchanged(command: &str) -> Self {
        Self { text: command.to_owned(), variables: Variables::new(), listings: None }
    }

    fn interactive(shell: &Shell, command: &str) -> Self {
        let variables = [("PERI_SHELL", shell.path.as_str()), ("PERI_TYPED", command)];
        let variables = variables.map(|(name, value)| (name.to_owned(), Some(value.into()))).into();
        Self { variables, ..Self::unchanged(AS_INTERACTIVE) }
    }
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
    scratch.folder().join(Scratch::PRIVATE).join(format!("{:016x}.{ending}", fastrand::u64(..)))
}

/// The command that lists the variables in the file that `variable` names.
fn list(syntax: Syntax, variable: &str) -> String {
    match syntax {
        Syntax::PowerShell => format!("& $env:PERI_SELF {SAVE_FLAG} $env:{variable}"),
        Syntax::Cmd => format!(r#""%PERI_SELF%" {SAVE_FLAG} "%{variable}%""#),
        _ => format!(r#""$PERI_SELF" {SAVE_FLAG} "${variable}""#),
    }
}

impl StartUp {
    /// Whether `shell` has a start-up file that peri knows how to read.
    pub fn exists_for(shell: &Shell) -> bool {
        match shell.family.syntax() {
            _ if shell.family == Family::Other => false,
            Syntax::Posix | Syntax::Fish => true,
            Syntax::PowerShell => shell.is_local(),
            Syntax::Cmd => false,
        }
    }

    /// The command that `read_far` has to be given, for a shell behind a relay.
    pub fn far_probe(shell: &Shell) -> Wrapped {
        let introduce =
            if shell.family == Family::Sh { r#""$PERI_SHELL" --help 2>&1 | head -1; "# } else { "" };
        Wrapped::interactive(shell, &format!("{introduce}echo {READY}"))
    }

    pub async fn read_far(probe: &Invocation, scratch: &Scratch) -> Result<Self, String> {
        let output = scratch.spawner().collect(probe, BOUNDS).await.map_err(|error| error.to_string())?;
        let printed = files::decode(&output.stdout);
        // BusyBox's shell would greet before every command.
        let is_interactive = !printed.contains("BusyBox v");
        printed.contains(READY).then(|| Self { is_interactive, ..Self::default() }).ok_or(ENDS_SHELL.into())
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
        env.extend(powershell::own_modules(shell).filter(|_| cfg!(windows)));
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
        Ok(Self {
            variables: variables.ok_or(ENDS_SHELL)?,
            definitions: Some(definitions),
            is_interactive: false,
        })
    }

    /// Makes `command` run after the definitions, and list what it exports.
    pub fn wrap(&self, shell: &Shell, command: &str, mode: Mode, scratch: &Scratch) -> Wrapped {
        let syntax = shell.family.syntax();
        if self.is_interactive && mode.has_terminal() {
            return Wrapped::interactive(shell, command);
        }
        if !shell.is_local() || (syntax == Syntax::Cmd && !cmd_can_go_on_after(command)) {
            return Wrapped::unchanged(command);
        }
        let listings = Listings::new(scratch);
        let mut variables = exports::as_variables(&self.variables);
        variables.extend(listings.variables(scratch));
        variables.push(("PERI_DEFINITIONS".into(), self.definitions.clone().map(Into::into)));
        let (before, after) = (list(syntax, "PERI_BEFORE"), list(syntax, "PERI_AFTER"));
        let define = |script| if self.definitions.is_some() { script } else { "" };
        let text = match syntax {
            // `call` expands the code only when the command has ended, and the listing exits with it.
            Syntax::Cmd => format!("{before}& {command}& call {after} %^errorlevel%"),
            Syntax::PowerShell => {
                let define = define(
                    "$PeriHere = $PWD.ProviderPath; try { . $env:PERI_DEFINITIONS *>$null } catch { }; Set-Location -LiteralPath $PeriHere; ",
                );
                powershell::between(&format!("{define}{before}"), command, &after)
            }
            // Only what `eval` reads is read after the aliases have been defined.
            Syntax::Fish => {
                let define = define("source $PERI_DEFINITIONS &>/dev/null; ");
                format!(
                    "{define}{before}; function __peri_end --on-event fish_exit; {after}; end; eval $PERI_TYPED"
                )
            }
            Syntax::Posix => {
                let define = define(
                    r#"peri_here=$PWD; . "$PERI_DEFINITIONS" >/dev/null 2>&1 </dev/null; command cd "$peri_here" 2>/dev/null || cd "$peri_here" || exit; "#,
                );
                format!(r#"{define}{before}; trap '{after}' EXIT; eval " $PERI_TYPED""#)
            }
        };
        variables.push(("PERI_TYPED".into(), Some(command.into())));
        Wrapped { text, variables, listings: Some(listings) }
    }
}

/// Whether cmd reads a `&` after `command` as the start of another.
fn cmd_can_go_on_after(command: &str) -> bool {
    // These take the rest of the line as their own.
    let takes_the_rest =
        |word: &str| ["if", "for", "rem", "::"].iter().any(|known| word.eq_ignore_ascii_case(known));
    let mut first_words = command.split(['&', '|', '(']).filter_map(|part| part.split_whitespace().next());
    !first_words.any(|word| takes_the_rest(word.trim_start_matches('@')))
        && command.matches('"').count().is_multiple_of(2)
        && !command.trim_end().ends_with(['^', '&', '|', '<', '>'])
        && !command.contains('\n')
}
