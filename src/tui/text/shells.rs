//! Colours PowerShell with the parser that approval uses. The usual grammar needs a regex engine that peri
//! lacks.

use ratatui::style::Style;
use tree_sitter::Node;

use super::highlight::StyledRuns;
use super::theme;
use crate::shell::parse_powershell;

/// The code fence languages that mean PowerShell.
pub const NAMES: [&str; 3] = ["ps1", "powershell", "pwsh"];

/// Returns the styled runs of each line of `text`.
pub fn colour(text: &str) -> Vec<StyledRuns> {
    let mut styles = vec![theme::PLAIN; text.len()];
    if let Some(tree) = parse_powershell(text) {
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
        "string_literal" => Some(theme::GOOD),
        "command_name" | "function_name" | "variable" | "integer_literal" => Some(theme::ACCENT),
        keyword if !node.is_named() && keyword.chars().all(char::is_alphabetic) => Some(theme::NOTABLE),
        _ => None,
    }
}
