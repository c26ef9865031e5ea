//! A file as the file tools see it: text whose bytes, byte order mark and line endings survive a change.

use std::borrow::Cow;
use std::io;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use crate::backend::Version;

#[derive(Clone)]
pub struct Document {
    /// What the byte order mark says, if there is one.
    marked: Option<&'static Encoding>,
    /// Without the mark. UTF-16 has been turned into UTF-8; anything else is the file's own bytes.
    pub body: Vec<u8>,
    pub version: Version,
}

impl Document {
    pub fn parse(mut bytes: Vec<u8>) -> io::Result<Self> {
        let version = Version::of(&bytes);
        let mark = Encoding::for_bom(&bytes);
        bytes.drain(..mark.map_or(0, |(_, length)| length));
        if let Some((utf16, _)) = mark.filter(|(encoding, _)| *encoding != UTF_8) {
            let text = utf16.decode_without_bom_handling_and_without_replacement(&bytes);
            bytes = text
                .ok_or_else(|| io::Error::other("it is marked as UTF-16 but is not"))?
                .into_owned()
                .into_bytes();
        }
        Ok(Self { marked: mark.map(|(encoding, _)| encoding), body: bytes, version })
    }

    /// The same file with other contents, which have not been written.
    pub fn with_body(&self, body: Vec<u8>) -> Self {
        Self { body, ..*self }
    }

    pub fn is_binary(&self) -> bool {
        self.body.iter().take(8192).filter(|&&byte| byte == 0).count() > 2
    }

    /// `body`, encoded as this file is.
    pub fn encode(&self, body: Vec<u8>) -> Vec<u8> {
        match self.marked {
            None => body,
            Some(encoding) if encoding == UTF_8 => ["\u{feff}".as_bytes(), &body].concat(),
            Some(encoding) => {
                let to_bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
                [0xfeff]
                    .into_iter()
                    .chain(String::from_utf8_lossy(&body).encode_utf16())
                    .flat_map(to_bytes)
                    .collect()
            }
        }
    }

    pub fn text(&self) -> Cow<'_, str> {
        UTF_8.decode_without_bom_handling(&self.body).0
    }

    /// Finds the line that `offset` is on, or the last complete line if that one is not. Returns the offset up to
    /// which the answer holds, and the line's ending. A file of one line has none.
    pub fn line_ending_at(&self, offset: usize) -> (usize, Option<LineEnding>) {
        let next = memchr::memchr(b'\n', &self.body[offset..]).map(|at| offset + at);
        let ending = next
            .or_else(|| memchr::memrchr(b'\n', &self.body))
            .map(|at| if self.body[..at].ends_with(b"\r") { LineEnding::CrLf } else { LineEnding::Lf });
        (next.unwrap_or(usize::MAX), ending)
    }
}

#[derive(Clone, Copy)]
pub enum LineEnding {
    Lf,
    CrLf,
}

/// Gives every line of `text` the `ending`, if there is one to keep to.
pub fn with_line_endings(text: &str, ending: Option<LineEnding>) -> String {
    match ending {
        Some(LineEnding::CrLf) => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        Some(LineEnding::Lf) => text.replace("\r\n", "\n"),
        None => text.to_owned(),
    }
}
