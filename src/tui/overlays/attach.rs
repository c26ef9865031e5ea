//! Shows a job's terminal to the attached user.

use crate::protocol::Size;

/// The byte for Ctrl-], which detaches from the job.
pub const DETACH: u8 = 0x1d;

/// The job that the user is attached to, and its latest screen.
#[derive(Default)]
pub struct Attached {
    pub id: String,
    pub drawing: String,
    pub application_cursor: bool,
}

/// The size of the job's terminal: all of the user's but the last row, which holds the hint.
pub fn room((columns, rows): (u16, u16)) -> Size {
    Size::new(rows.saturating_sub(1), columns)
}

impl Attached {
    /// The escape sequences that draw the job's screen and the hint.
    pub fn frame(&self, (columns, rows): (u16, u16)) -> String {
        let hint: String = format!("Ctrl-] detaches from {} · your keys are not recorded", self.id)
            .chars()
            .take(usize::from(columns).saturating_sub(1))
            .collect();
        format!("{}\x1b7\x1b[{rows};1H\x1b[0;7m{hint}\x1b[0m\x1b8", self.drawing)
    }
}
