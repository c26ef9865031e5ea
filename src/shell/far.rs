//! Finds the shells on the far side of a relay, in one run of `/bin/sh`.

use super::family::PROGRAMS;
use super::{Family, Shell};
use crate::protocol::Environment;

/// A script that prints a line for each shell on PATH, with its path and what that links to.
pub fn probe() -> String {
    let names: Vec<_> = PROGRAMS.iter().map(|(program, _)| *program).collect();
    format!(
        r#"(set -f; IFS=:; for folder in $PATH /bin; do case $folder in /*) for name in {}; do
  path=${{folder%/}}/$name
  if [ -f "$path" ] && [ -x "$path" ]; then printf 'shell\t%s\t%s\n' "$path" "$(readlink -f "$path" 2>/dev/null)"; fi
done; esac; done)"#,
        names.join(" ")
    )
}

/// Reads what `probe` has printed, among any other lines. Each installation appears once, grouped by family.
pub fn shells(text: &str, environment: &Environment) -> Vec<Shell> {
    let shell = |line: &str| {
        let (path, target) = line.strip_prefix("shell\t")?.split_once('\t')?;
        let installation = if target.is_empty() { path } else { target };
        Some(Shell::new(Family::of_program(path)?, path, installation, environment.clone()))
    };
    super::discover::arranged(text.lines().filter_map(shell))
}
