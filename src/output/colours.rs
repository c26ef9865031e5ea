//! Takes the colours out of text that has no other escape sequences, several times faster than interpreting it.

/// The most that `strip` takes at once.
pub const BLOCK: usize = 4096;

// Each state is the place in a row of `NEXT` at which its successor stands, so a step is one shift and has no branch.
const TEXT: u32 = 0;
const ESCAPE: u32 = 5;
const PARAMETERS: u32 = 10;
const ENDED: u32 = 15;
const OTHER: u32 = 20;
const STATE_BITS: u32 = 31;

/// For each byte, the state that follows each state.
static NEXT: [u32; 256] = {
    let mut rows = [0; 256];
    let mut byte = 0;
    while byte < rows.len() {
        let in_text = if byte == 0x1b { ESCAPE } else { TEXT };
        let after_escape = if byte as u8 == b'[' { PARAMETERS } else { OTHER };
        let in_parameters = match byte as u8 {
            b'0'..=b';' => PARAMETERS,
            b'm' => ENDED,
            _ => OTHER,
        };
        rows[byte] = in_text << TEXT
            | after_escape << ESCAPE
            | in_parameters << PARAMETERS
            | in_text << ENDED
            | OTHER << OTHER;
        byte += 1;
    }
    rows
};

/// Returns the start of `text` without its colours, and the rest. `None` if that start has a sequence of another kind, or
/// is only part of one.
pub fn strip<'t, 'b>(text: &'t str, buffer: &'b mut [u8; BLOCK]) -> Option<(&'b str, &'t str)> {
    let block = &text.as_bytes()[..text.floor_char_boundary(BLOCK)];
    let (mut state, mut length) = (TEXT, 0);
    for &byte in block {
        state = NEXT[usize::from(byte)].wrapping_shr(state);
        buffer[length % BLOCK] = byte;
        length += usize::from(state & STATE_BITS == TEXT);
    }
    let taken = match state & STATE_BITS {
        TEXT | ENDED => block.len(),
        OTHER => return None,
        _ => memchr::memrchr(0x1b, block).filter(|start| *start > 0)?,
    };
    Some((str::from_utf8(&buffer[..length]).ok()?, &text[taken..]))
}
