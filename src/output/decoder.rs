//! Bytes to characters, in an encoding that was decided beforehand.

use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use serde::{Deserialize, Serialize};

/// The character encoding of a command's output, serialised as a label such as `utf-8` or `cp437`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Encoding {
    Standard(&'static encoding_rs::Encoding),
    /// A DOS code page, which encoding_rs lacks.
    Oem(u16),
}

impl Default for Encoding {
    fn default() -> Self {
        Self::Standard(encoding_rs::UTF_8)
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        let oem = || {
            let page = label.trim_start_matches(char::is_alphabetic).parse().ok()?;
            DECODING_TABLE_CP_MAP.get(&page).map(|_| Self::Oem(page))
        };
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes())
            .map(Self::Standard)
            .or_else(oem)
            .ok_or_else(|| {
                format!("`{label}` is not an encoding; try utf-8, windows-1252, shift_jis or cp437")
            })
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Standard(encoding) => encoding.name().to_lowercase(),
            Encoding::Oem(page) => format!("cp{page}"),
        }
    }
}

/// A streaming decoder, which buffers a character that is split between two reads.
pub enum Decoder {
    Standard(encoding_rs::Decoder),
    Oem(u16),
}

impl Decoder {
    pub fn new(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Standard(encoding) => Self::Standard(encoding.new_decoder_with_bom_removal()),
            Encoding::Oem(page) => Self::Oem(page),
        }
    }

    pub fn is_utf8(&self) -> bool {
        matches!(self, Self::Standard(decoder) if decoder.encoding() == encoding_rs::UTF_8)
    }

    /// Appends `bytes` to `text`, replacing invalid sequences. `last` marks the end of the stream.
    pub fn decode(&mut self, bytes: &[u8], last: bool, text: &mut String) {
        match self {
            Self::Standard(decoder) => {
                text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
                // With that much room, all of the input is read.
                let _ = decoder.decode_to_string(bytes, text, last);
            }
            Self::Oem(page) => {
                text.extend(DECODING_TABLE_CP_MAP.get(page).map(|table| table.decode_string_lossy(bytes)))
            }
        }
    }
}
