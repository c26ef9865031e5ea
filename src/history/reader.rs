//! Reads a conversation's records, whatever state a crash left them in.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::blocks;
use crate::model::Message;

const NO_RESULT: &str = "peri stopped before this call's result was saved. The call may or may not have run; it was not run again.";

/// One line of a conversation's file. `M` is a `Message` or a reference to one.
#[derive(Serialize, Deserialize)]
pub struct Record<M> {
    /// Counts from 1, in the order of the file.
    pub id: u64,
    /// The record that this one follows. 0 at the start of the conversation.
    pub parent: u64,
    /// A record with no message only marks where the conversation has been rewound to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<M>,
    /// What follows the message's text. Blocks of an unknown kind are passed over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<serde_json::Value>,
}

/// What could be recovered from a conversation's file: a tree, with a branch for each rewind.
#[derive(Default)]
pub struct Records {
    by_id: BTreeMap<u64, Record<Message>>,
    /// The number of bytes up to the end of the last record that was written whole.
    pub whole_bytes: u64,
    /// How many complete lines could not be parsed.
    pub damaged: usize,
}

impl Records {
    /// Reads the records after the header. Damaged lines and a torn last line are skipped. `path` is their file.
    pub fn read(mut lines: impl BufRead, path: &Path) -> io::Result<Self> {
        let mut records = Self::default();
        let mut line = Vec::new();
        while lines.read_until(b'\n', &mut line)? > 0 {
            match serde_json::from_slice::<Record<Message>>(&line) {
                Ok(mut record) if record.id > records.last_id() => {
                    // A parent that was damaged was most likely the line before.
                    if record.parent != 0 && !records.by_id.contains_key(&record.parent) {
                        record.parent = records.last_id();
                    }
                    if let Some(Message::User { images, .. } | Message::Result { images, .. }) =
                        &mut record.message
                    {
                        images.extend(
                            record
                                .blocks
                                .iter()
                                .filter_map(|block| blocks::load(&blocks::folder(path), block)),
                        );
                    }
                    records.by_id.insert(record.id, record);
                }
                Err(_) if !line.ends_with(b"\n") => break,
                _ => records.damaged += usize::from(!line.trim_ascii().is_empty()),
            }
            records.whole_bytes += line.len() as u64;
            line.clear();
        }
        Ok(records)
    }

    /// The conversation goes on from this record. 0 if there is none.
    pub fn last_id(&self) -> u64 {
        self.by_id.last_key_value().map_or(0, |(id, _)| *id)
    }

    pub fn get(&self, id: u64) -> Option<&Record<Message>> {
        self.by_id.get(&id)
    }

    /// The IDs that lead to `id`, from that back to the start.
    pub fn ancestry(&self, id: u64) -> Vec<u64> {
        std::iter::successors(self.get(id), |record| self.get(record.parent))
            .map(|record| record.id)
            .collect()
    }

    /// The last records of the branches that have been left.
    pub fn abandoned_ends(&self) -> Vec<u64> {
        let mut continued: HashSet<_> = self.ancestry(self.last_id()).into_iter().collect();
        let mut ends = Vec::new();
        for record in self.by_id.values().rev() {
            if record.message.is_some() && continued.insert(record.id) {
                ends.push(record.id);
            }
            if continued.contains(&record.id) {
                continued.insert(record.parent);
            }
        }
        ends
    }

    /// The messages that lead to `id`. Every tool call among them has exactly one result: a result without a call is
    /// dropped, and a call without one gets an error.
    pub fn into_messages(mut self, id: u64) -> Vec<Message> {
        let mut messages = Vec::new();
        let mut unanswered = Vec::<String>::new();
        for message in self.ancestry(id).into_iter().rev().filter_map(|id| self.by_id.remove(&id)?.message) {
            match &message {
                Message::Result { call, .. } if !unanswered.contains(call) => continue,
                Message::Result { call, .. } => unanswered.retain(|id| id != call),
                _ => messages.extend(unanswered.drain(..).map(no_result)),
            }
            if let Message::Reply(reply) = &message {
                unanswered.extend(reply.calls().map(|call| call.id.clone()));
            }
            messages.push(message);
        }
        messages.extend(unanswered.into_iter().map(no_result));
        messages
    }
}

/// Turns the lines after the header of a format 1 file, which were bare messages in one chain, into records.
pub fn from_format_1(mut lines: impl BufRead) -> io::Result<Vec<u8>> {
    let mut records = Vec::new();
    let mut line = Vec::new();
    let mut parent = 0;
    while lines.read_until(b'\n', &mut line)? > 0 {
        let is_torn = !line.ends_with(b"\n") && serde_json::from_slice::<Message>(&line).is_err();
        if !is_torn && !line.trim_ascii().is_empty() {
            records.extend(format!(r#"{{"id":{},"parent":{parent},"message":"#, parent + 1).bytes());
            records.extend_from_slice(line.trim_ascii());
            records.extend_from_slice(b"}\n");
            parent += 1;
        }
        line.clear();
    }
    Ok(records)
}

fn no_result(call: String) -> Message {
    Message::failure(call, NO_RESULT)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(crate::seeded(300))]

            #[test]
            fn whatever_the_damage_each_call_has_exactly_one_result(
                order in prop::collection::vec(1..11usize, 0..20),
                damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..4),
            ) {
                let sample: Vec<_> = include_str!("../../tests/fixtures/conversation-format-1.jsonl").split_inclusive('\n').collect();
                let mut bytes = (order.into_iter().map(|line| sample[line]).collect::<String>() + "{").into_bytes();
                for (at, byte) in damage {
                    *at.get_mut(&mut bytes) = byte;
                }
                let mut open = Vec::new();
                let records = Records::read(&from_format_1(&bytes[..]).unwrap()[..], Path::new("")).unwrap();
    let last = records.last_id();
    for message in records.into_messages(last) {
                    match message {
                        Message::Result { call, .. } => drop(open.remove(open.iter().position(|id| *id == call).unwrap())),
                        _ if !open.is_empty() => prop_assert!(false, "{:?} have no result", open),
                        Message::Reply(reply) => open.extend(reply.calls().map(|call| call.id.clone())),
                        _ => {}
                    }
                }
                prop_assert!(open.is_empty());
            }
        }
}
