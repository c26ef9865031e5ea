//! A list to choose from. The TUI shows it as a picker and the other front ends as text.

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Shells,
    Models,
    Logins,
    Conversations,
    Rewind,
    Jobs,
    Permissions,
    Sandbox,
    Confirm,
    /// A front end's own history of input. Its choices are text, not commands.
    Drafts,
}

impl Topic {
    /// Its updates only keep an open panel current. The others' are the rest of an answer.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Jobs | Self::Permissions | Self::Sandbox | Self::Logins)
    }
}

/// Every choice is a slash command, so a picker can do nothing that typing cannot.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Menu {
    pub topic: Topic,
    pub title: String,
    pub items: Vec<MenuItem>,
    /// How to choose by typing; also what an empty menu says.
    pub hint: String,
    /// More is coming in an `Event::MenuUpdate`.
    pub loading: bool,
    pub error: Option<String>,
    /// The command that opens the level above.
    pub back: Option<String>,
    /// The command that takes text which matches no item, with that text appended.
    pub typed: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct MenuItem {
    pub id: String,
    pub columns: Vec<String>,
    pub current: bool,
    pub choose: Option<String>,
    pub remove: Option<String>,
}

impl Menu {
    pub fn new(topic: Topic, title: impl Into<String>, hint: &str, items: Vec<MenuItem>) -> Self {
        let title = title.into();
        let hint = hint.to_owned();
        Self { topic, title, items, hint, loading: false, error: None, back: None, typed: None }
    }

    /// The width of each column's widest cell.
    pub fn column_widths(&self) -> Vec<usize> {
        let mut widths = Vec::new();
        for item in &self.items {
            widths.resize(widths.len().max(item.columns.len()), 0);
            for (width, cell) in widths.iter_mut().zip(&item.columns) {
                *width = cell.width().max(*width);
            }
        }
        widths
    }

    /// The menu as aligned text, with `*` on the current choice.
    pub fn to_text(&self) -> String {
        let widths = self.column_widths();
        let mut lines = vec![self.title.clone()];
        for item in &self.items {
            let mut line = String::from(if item.current { "* " } else { "  " });
            for (cell, width) in item.columns.iter().zip(&widths) {
                line += cell;
                line += &" ".repeat(width - cell.width() + 2);
            }
            lines.push(line.trim_end().to_owned());
        }
        lines.extend(self.error.clone());
        lines.extend((!self.hint.is_empty()).then(|| self.hint.clone()));
        lines.join("\n")
    }
}

impl MenuItem {
    pub fn new<const N: usize>(id: impl Into<String>, columns: [&str; N], choose: String) -> Self {
        let columns = columns.map(str::to_owned).into();
        Self { id: id.into(), columns, choose: Some(choose), ..Self::default() }
    }
}
