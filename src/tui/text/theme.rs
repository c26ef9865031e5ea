//! The interface's styles. They use only those of the terminal's own colours that are readable on both light
//! and dark backgrounds.

use std::time::Duration;

use ratatui::style::Style;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dim();
pub const BOLD: Style = Style::new().bold();
pub const ACCENT: Style = Style::new().light_blue();
pub const SELECTED: Style = Style::new().light_blue().bold();
pub const GOOD: Style = Style::new().green();
pub const BAD: Style = Style::new().red();
pub const NOTABLE: Style = Style::new().magenta();
pub const FOUND: Style = Style::new().reversed();

/// How long each frame of the spinner lasts.
pub const SPIN: Duration = Duration::from_millis(100);

pub fn spinner(elapsed: Duration) -> &'static str {
    ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"][(elapsed.as_millis() / SPIN.as_millis() % 10) as usize]
}
