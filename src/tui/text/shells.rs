//! Colours commands with the parsers that approval uses. The usual grammar for PowerShell needs a regex engine that peri
//! lacks, and the one for Bash would take 15 MiB in every session.

use ratatui::style::Style;
use tree_sitter::{Node, Tree};

use super::highlight::StyledRuns;
use super::theme;
use crate::shell::{parse_bash, parse_powershell};

/// The language of a whole command for a POSIX shell. No code fence can have this name.
pub const POSIX_COMMAND: &str = "posix command";

/// Returns the styled runs of each line of `text`. `None` for a language that is not coloured here.
pub fn colour(language: &str, text: &str) -> Option<Vec<StyledRuns>> {
    match language.to_lowercase().as_str() {
        POSIX_COMMAND => Some(runs(parse_bash(text), text)),
        "ps1" | "powershell" | "pwsh" => Some(runs(parse_powershell(text), text)),
        _ => None,
    }
}

fn runs(tree: Option<Tree>, text: &str) -> Vec<StyledRuns> {
    let mut styles = vec![theme::PLAIN; text.len()];
    if let Some(tree) = tree {
        let mut unvisited = vec![tree.root_node()];
        while let Some(node) = unvisited.pop() {
            if let Some(style) = style_of(node) {
                styles[node.byte_range()].fill(style);
            }
            unvisited.extend(node.children(&mut node.walk()));
        }
    }
    let mut rest = &styles[..];
    let line = |line: &str| {
        let mut end = 0;
        let runs = rest.split_off(..line.len()).unwrap_or_default().chunk_by(PartialEq::eq);
        let stretch = |run: &[Style]| {
            end += run.len();
            (end, run[0])
        };
        runs.map(stretch).collect()
    };
    text.split_inclusive('\n').map(line).collect()
}

fn style_of(node: Node) -> Option<Style> {
    match node.kind() {
        "comment" => Some(theme::DIM),
        "string_literal" | "string" | "raw_string" | "ansi_c_string" | "heredoc_body" => Some(theme::GOOD),
        "command_name" | "function_name" | "variable" | "integer_literal" => Some(theme::ACCENT),
        "variable_name" | "simple_expansion" | "expansion" => Some(theme::ACCENT),
        keyword if !node.is_named() && keyword.chars().all(char::is_alphabetic) => Some(theme::NOTABLE),
        _ => None,
    }
}
