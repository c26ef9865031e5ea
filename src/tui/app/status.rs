//! The status line.

use ratatui::text::{Line, Span};

use crate::protocol::{ApprovalMode, SandboxState, Status};
use crate::tui::text::row::shorten;
use crate::tui::text::theme;

/// Builds the status line, dropping the items with the highest rank numbers until the rest fit `width`.
pub fn line(status: &Status, home: &str, width: usize) -> Line<'static> {
    let folder = match status.folder.strip_prefix(home) {
        Some(rest) if home.len() > 1 && (rest.is_empty() || rest.starts_with(['/', '\\'])) => {
            format!("~{rest}")
        }
        _ => status.folder.clone(),
    };
    let approval = match status.approve {
        ApprovalMode::Auto => match status.sandbox {
            SandboxState::Untried => (6, "auto", theme::DIM),
            SandboxState::On => (3, "sandbox", theme::DIM),
            SandboxState::Unavailable(_) => (3, "ask (no sandbox)", theme::NOTABLE),
        },
        ApprovalMode::Ask => (6, "ask", theme::DIM),
        ApprovalMode::Edits => (3, "approve edits", theme::PLAIN),
        ApprovalMode::All => (0, "approve all", theme::BAD.bold()),
    };
    let usage = status.usage;
    let tokens = if usage.context_tokens < 1000 {
        usage.context_tokens.to_string()
    } else {
        format!("{:.1}k", usage.context_tokens as f64 / 1000.0)
    };
    let share = usage
        .context_window
        .map(|window| format!(" ({}%)", usage.context_tokens * 100 / window.max(1)))
        .unwrap_or_default();
    let item = |rank: u8, text: &str, style| (rank, Span::styled(shorten(text, (width / 2).max(12)), style));
    let items = [
        Some(item(2, status.model.as_deref().unwrap_or("no model"), theme::DIM)),
        Some(item(1, &status.shell, theme::ACCENT)),
        Some(item(5, &shorten(&folder, (width / 3).max(12)), theme::DIM)),
        Some(item(approval.0, approval.1, approval.2)),
        (status.jobs > 0).then(|| {
            item(
                1,
                &format!("{} job{}", status.jobs, if status.jobs == 1 { "" } else { "s" }),
                theme::NOTABLE,
            )
        }),
        (usage.context_tokens > 0).then(|| item(4, &format!("{tokens} tokens{share}"), theme::DIM)),
        usage.cost.map(|cost| item(7, &format!("${cost:.2}"), theme::DIM)),
    ];
    let mut items: Vec<_> = items.into_iter().flatten().collect();
    while items.len() > 1 && items.iter().map(|(_, span)| span.width() + 3).sum::<usize>() > width + 1 {
        let least_needed = (0..items.len()).max_by_key(|&index| items[index].0).unwrap_or(0);
        items.remove(least_needed);
    }
    items
        .into_iter()
        .enumerate()
        .flat_map(|(index, (_, span))| {
            [Span::styled(if index == 0 { "  " } else { " · " }, theme::DIM), span]
        })
        .collect()
}
