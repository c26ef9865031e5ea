//! What the user has submitted. Its kind is decided once, by the front end, and never read from the text again.

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    /// For the model.
    Message(String),
    /// A `!` command, without the `!`.
    Shell(String),
    /// A slash command, with its slash.
    Slash(String),
}

impl Input {
    /// Reads a line that the user typed. A leading space makes any line a message.
    pub fn parse(line: &str) -> Self {
        let first_word = line.split_whitespace().next().unwrap_or_default();
        if let Some(command) = line.strip_prefix('!') {
            Self::Shell(command.trim_start().to_owned())
        } else if line.starts_with('/') && first_word[1..].chars().all(Self::is_in_command_name) {
            Self::Slash(line.to_owned())
        } else {
            // A message may well start with a path.
            Self::Message(line.to_owned())
        }
    }

    pub fn is_in_command_name(c: char) -> bool {
        c.is_alphanumeric() || "-_:".contains(c)
    }

    /// The line that `parse` reads as the same kind of input.
    pub fn to_line(&self) -> String {
        match self {
            Self::Shell(command) => format!("!{command}"),
            Self::Message(text) if !matches!(Self::parse(text), Self::Message(_)) => format!(" {text}"),
            Self::Message(line) | Self::Slash(line) => line.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn a_message_that_goes_back_to_the_draft_is_still_a_message(text in "(!|/|quit| |\n|── then ──|\\PC){0,8}") {
            let line = Input::Message(text).to_line();
            proptest::prop_assert_eq!(Input::parse(&line), Input::Message(line));
        }
    }
}
