//! Takes images out of the context, since each costs about as much as a page of text in every later request.

use crate::model::Message;

/// Past this many, the older half go at once, so that the provider's cache is not lost at every new one.
const MOST: usize = 8;
/// An image stays for this many messages of the user's.
const MOST_TURNS: usize = 10;
const OLD: &str = "[An image here has left the context. Read its file again if you need it.]";

/// Call this after adding a message. Returns whether anything changed.
pub fn retire(messages: &mut [Message]) -> bool {
    let count: usize = messages.iter().map(|message| message.images().len()).sum();
    let limit = if count > MOST { MOST / 2 } else { MOST };
    let (mut kept, mut turns, mut is_seen, mut has_changed) = (0, 0, false, false);
    for message in messages.iter_mut().rev() {
        is_seen |= matches!(message, Message::Reply(_));
        turns += usize::from(matches!(message, Message::User { .. }));
        kept += message.images().len();
        if is_seen && (kept > limit || turns > MOST_TURNS) {
            has_changed |= message.drop_images(OLD);
        }
    }
    has_changed
}
