//! Reads a conversation's records, whatever state a crash left them in.
//!
//! Only an index is held in memory. A day's messages can be many times what the model's window holds.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::blocks;
use crate::model::Message;

const NO_RESULT: &str = "peri stopped before this call's result was saved. The call may or may not have run; it was not run again.";

/// One line of a conversation's file. `M` is a `Message`, a reference to one, or its outline.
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

/// What the index keeps of a message.
#[derive(Deserialize)]
struct Outline {
    user: Option<Words>,
}

#[derive(Deserialize)]
struct Words {
    text: String,
}

/// How the lines after the header are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// Format 1: bare messages in one chain.
    Messages,
    Records,
}

impl Layout {
    /// `position` is the line's number among those that are not blank, from 1.
    fn parse<M: DeserializeOwned>(self, line: &[u8], position: u64) -> serde_json::Result<Record<M>> {
        match self {
            Self::Records => serde_json::from_slice(line),
            Self::Messages => serde_json::from_slice(line).map(|message| Record {
                id: position,
                parent: position - 1,
                message: Some(message),
                blocks: Vec::new(),
            }),
        }
    }
}

/// The lines of a file that follow its header.
pub struct Body {
    pub file: File,
    pub bytes: Range<u64>,
    pub layout: Layout,
}

impl Body {
    fn read(&self, bytes: Range<u64>) -> io::Result<impl Read> {
        (&self.file).seek(SeekFrom::Start(bytes.start))?;
        Ok((&self.file).take(bytes.end.saturating_sub(bytes.start)))
    }

    fn lines(&self) -> io::Result<impl BufRead> {
        Ok(BufReader::with_capacity(1 << 16, self.read(self.bytes.clone())?))
    }

    /// Writes the lines of format 1 as records. A damaged one stays, for its owner to mend.
    pub fn convert(&self, output: &mut impl Write) -> io::Result<()> {
        let lines = self.lines()?.split(b'\n');
        for (line, parent) in
            lines.filter(|line| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty())).zip(0u64..)
        {
            write!(output, r#"{{"id":{},"parent":{parent},"message":"#, parent + 1)?;
            output.write_all(line?.trim_ascii())?;
            output.write_all(b"}\n")?;
        }
        Ok(())
    }
}

struct Entry {
    parent: u64,
    message: Option<Outline>,
    is_saved: bool,
    bytes: Range<u64>,
}

/// What could be recovered from a conversation's file: a tree, with a branch for each rewind.
#[derive(Default)]
pub struct Records {
    by_id: BTreeMap<u64, Entry>,
    saved: Option<Body>,
    /// The records that follow the file's, and that could not be written yet.
    unsaved: Vec<u8>,
    blocks_folder: PathBuf,
    /// Where the last line that was written whole ends in the file.
    pub whole_bytes: u64,
    /// The highest ID that a line of the file has, or will have once it is converted.
    pub highest_id: u64,
    damaged: usize,
}

impl Records {
    /// Damaged lines and a torn last line are skipped. `path` is the conversation's.
    pub fn index(saved: Option<Body>, unsaved: Vec<u8>, path: &Path) -> io::Result<Self> {
        let mut records = Self { blocks_folder: blocks::folder(path), ..Self::default() };
        if let Some(body) = &saved {
            records.whole_bytes = records.add(body.lines()?, body.bytes.start, body.layout, true)?;
        }
        records.add(&unsaved[..], 0, Layout::Records, false)?;
        Ok(Self { saved, unsaved, ..records })
    }

    /// Returns where the last whole line ends.
    fn add(
        &mut self,
        mut lines: impl BufRead,
        mut end: u64,
        layout: Layout,
        is_saved: bool,
    ) -> io::Result<u64> {
        let (mut line, mut position) = (Vec::new(), 0);
        while lines.read_until(b'\n', &mut line)? > 0 {
            let (bytes, is_blank) = (end..end + line.len() as u64, line.trim_ascii().is_empty());
            position += u64::from(!is_blank);
            match layout.parse(&line, position) {
                Ok(Record { id, mut parent, message, .. }) if id > self.last_id() => {
                    // A parent that was damaged was most likely the line before.
                    if parent != 0 && !self.by_id.contains_key(&parent) {
                        parent = self.last_id();
                    }
                    self.by_id.insert(id, Entry { parent, message, is_saved, bytes: bytes.clone() });
                }
                Err(_) if !line.ends_with(b"\n") => break,
                _ => self.damaged += usize::from(!is_blank),
            }
            self.highest_id = if layout == Layout::Messages { position } else { self.last_id() };
            end = bytes.end;
            line.clear();
        }
        Ok(end)
    }

    /// The conversation goes on from this record. 0 if there is none.
    pub fn last_id(&self) -> u64 {
        self.by_id.last_key_value().map_or(0, |(id, _)| *id)
    }

    pub fn parent(&self, id: u64) -> Option<u64> {
        Some(self.by_id.get(&id)?.parent)
    }

    /// `None` unless the record is a message from the user.
    pub fn users_text(&self, id: u64) -> Option<&String> {
        Some(&self.by_id.get(&id)?.message.as_ref()?.user.as_ref()?.text)
    }

    /// The IDs that lead to `id`, from that back to the start.
    pub fn ancestry(&self, id: u64) -> Vec<u64> {
        std::iter::successors(Some(id), |id| self.parent(*id))
            .filter(|id| self.by_id.contains_key(id))
            .collect()
    }

    /// The last records of the branches that have been left.
    pub fn abandoned_ends(&self) -> Vec<u64> {
        let mut continued: HashSet<_> = self.ancestry(self.last_id()).into_iter().collect();
        let mut ends = Vec::new();
        for (id, entry) in self.by_id.iter().rev() {
            if entry.message.is_some() && continued.insert(*id) {
                ends.push(*id);
            }
            if continued.contains(id) {
                continued.insert(entry.parent);
            }
        }
        ends
    }

    /// Gives `take` the messages that lead to `id`, and returns how many records were damaged. Every tool call among them
    /// has exactly one result: a result without a call is dropped, and a call without one gets an error.
    pub fn replay(&self, id: u64, mut take: impl FnMut(Message)) -> io::Result<usize> {
        let no_result = |call| Message::failure(call, NO_RESULT);
        let (mut unanswered, mut damaged) = (Vec::<String>::new(), self.damaged);
        for id in self.ancestry(id).into_iter().rev().filter(|id| self.by_id[id].message.is_some()) {
            let Some(message) = self.message(id)? else {
                damaged += 1;
                continue;
            };
            match &message {
                Message::Result { call, .. } if !unanswered.contains(call) => continue,
                Message::Result { call, .. } => unanswered.retain(|id| id != call),
                _ => unanswered.drain(..).map(no_result).for_each(&mut take),
            }
            if let Message::Reply(reply) = &message {
                unanswered.extend(reply.calls().map(|call| call.id.clone()));
            }
            take(message);
        }
        unanswered.into_iter().map(no_result).for_each(take);
        Ok(damaged)
    }

    /// `None` if it is damaged.
    fn message(&self, id: u64) -> io::Result<Option<Message>> {
        let Entry { is_saved, bytes, .. } = &self.by_id[&id];
        let parsed = match self.saved.as_ref().filter(|_| *is_saved) {
            Some(body) => {
                let mut line = vec![0; (bytes.end - bytes.start) as usize];
                body.read(bytes.clone())?.read_exact(&mut line)?;
                body.layout.parse(&line, id)
            }
            None => Layout::Records.parse(&self.unsaved[bytes.start as usize..bytes.end as usize], id),
        };
        let Ok(Record { mut message, blocks, .. }) = parsed else { return Ok(None) };
        if let Some(Message::User { images, .. } | Message::Result { images, .. }) = &mut message {
            images.extend(blocks.iter().filter_map(|block| blocks::load(&self.blocks_folder, block)));
        }
        Ok(message)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;

    const FORMAT_1: &str = include_str!("../../tests/fixtures/conversation-format-1.jsonl");
    const FORMAT_2: &str = include_str!("../../tests/fixtures/conversation-format-2.jsonl");

    /// The sample's lines in another order, with bytes changed and a torn line at the end.
    fn mangled(sample: &str, order: &[Index], damage: &[(Index, u8)]) -> Vec<u8> {
        let lines: Vec<_> = sample.split_inclusive('\n').skip(1).collect();
        let mut bytes = (order.iter().map(|index| *index.get(&lines)).collect::<String>() + "{").into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = *byte;
        }
        bytes
    }

    fn index(bytes: &[u8], layout: Layout) -> Records {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        Records::index(Some(Body { file, bytes: 0..u64::MAX, layout }), Vec::new(), Path::new("")).unwrap()
    }

    fn messages(records: &Records, id: u64) -> Vec<Message> {
        let mut messages = Vec::new();
        records.replay(id, |message| messages.push(message)).unwrap();
        messages
    }

    fn each_call_has_one_result(messages: Vec<Message>) -> bool {
        let mut open = Vec::new();
        for message in messages {
            match message {
                Message::Result { call, .. } if open.contains(&call) => open.retain(|id| *id != call),
                Message::Result { .. } => return false,
                _ if !open.is_empty() => return false,
                Message::Reply(reply) => open.extend(reply.calls().map(|call| call.id.clone())),
                _ => {}
            }
        }
        open.is_empty()
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn whatever_the_damage_format_1_reads_the_same_once_converted(
            order in prop::collection::vec(any::<Index>(), 0..20),
            damage in prop::collection::vec(any::<(Index, u8)>(), 0..4),
        ) {
            let mut records = index(&mangled(FORMAT_1, &order, &damage), Layout::Messages);
            let before = messages(&records, records.last_id());
            let mut converted = Vec::new();
            let body = records.saved.take().unwrap();
            Body { bytes: 0..records.whole_bytes, ..body }.convert(&mut converted).unwrap();
            let records = index(&converted, Layout::Records);
            prop_assert_eq!(&before, &messages(&records, records.last_id()));
            prop_assert!(each_call_has_one_result(before));
        }

        #[test]
        fn whatever_the_damage_each_call_on_each_branch_has_exactly_one_result(
            order in prop::collection::vec(any::<Index>(), 0..20),
            damage in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), b'0'..=b'9']), 0..6),
        ) {
            let records = index(&mangled(FORMAT_2, &order, &damage), Layout::Records);
            for end in records.abandoned_ends().into_iter().chain([records.last_id()]) {
                prop_assert!(each_call_has_one_result(messages(&records, end)));
            }
        }
    }
}
