//! Reading and writing a file.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use tokio::task::spawn_blocking;

use super::{Approved, Effect};
use crate::approval::Subject;
use crate::backend::{LARGEST_FILE, Links, ReplaceError, Replacement, Version, read_here};
use crate::files::{resolve_links, too_large};
use crate::images::{Image, is_image};
use crate::output::Diff;
use crate::output::byte_size;
use crate::protocol::{Action, ApprovalMode, FileTexts, FrontEnd, SandboxState};
use crate::secrets::Secrets;
use crate::tools::document::Document;
use crate::tools::error::ToolError;
use crate::tools::executor::near_names::near_names;
use crate::tools::executor::{Context, Executor, Overlap};
use crate::tools::result::Done;

/// An editor is sent a file's old and new text only if the two fit in this.
const LARGEST_FOR_EDITOR: usize = 2 << 20;

/// What peri writes in place of text that it has cut from a result.
static CUT_MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\[… [0-9.]+ [A-Za-z]+ (left out|of base64 left out|more on this line) …\]|\[lines [0-9]+-[0-9]+ of [0-9]+; continue with offset [0-9]+\]|\[[a-z]+ lines end in CRLF, which the file tools keep\]";
    Regex::new(pattern).expect("the pattern is valid")
});

/// A file that a call names.
pub struct Target {
    pub path: String,
    /// The path as it is shown, which is relative if the file is in the workspace.
    pub name: String,
    /// The log of one of the agent's commands. It is on this machine, wherever commands run.
    is_log: bool,
    pub(super) links: Links,
}

impl Target {
    /// `is_new` says that the call would replace whatever is there.
    pub(in crate::tools::executor) fn new(executor: &Executor, path: &str, is_new: bool) -> Self {
        let path = executor.backend.resolve(path);
        let inside =
            path.strip_prefix(executor.backend.workspace()).and_then(|rest| rest.strip_prefix(['/', '\\']));
        let file = Path::new(&path);
        let is_log = file.parent() == Some(executor.jobs.scratch().path())
            && file.extension().is_some_and(|extension| extension == "log")
            && !file.is_symlink();
        let name = inside.unwrap_or(&path).to_owned();
        let services = &executor.services;
        // A command in the container could lead a link to any of this machine's files.
        if executor.backend.is_throw_away() && executor.backend.is_here(&path) {
            return Self {
                name,
                path: resolve_links(file).to_string_lossy().into_owned(),
                is_log,
                links: Links::Refuse,
            };
        }
        if services.settings.get().approve != ApprovalMode::Auto
            || services.sandbox.state() != SandboxState::On
        {
            return Self { name, path, is_log, links: Links::Follow };
        }
        let located = services.sandbox.locate(file, is_new);
        let real = if is_log { file.to_owned() } else { resolve_links(located.as_deref().unwrap_or(file)) };
        Self { name, path: real.to_string_lossy().into_owned(), is_log, links: Links::Refuse }
    }

    /// How an edit of the file is shown before its diff is known.
    pub(in crate::tools::executor) fn edit_action(&self) -> Action {
        Action::Edit { path: self.name.clone(), diff: String::new(), is_new: false, files: Vec::new() }
    }

    /// Returns `None` if there is no such file.
    pub(in crate::tools::executor) async fn load(
        &self,
        context: &Context,
    ) -> Result<Option<Document>, ToolError> {
        let reading = async {
            let bytes = if self.is_log || self.links == Links::Refuse {
                read_here(&self.path, self.links, LARGEST_FILE).await?
            } else {
                context.executor.backend.read(&self.path, LARGEST_FILE).await?
            };
            Document::parse(bytes)
        };
        match context.interruptible(reading).await? {
            Ok(document) => Ok(Some(document)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(source) => Err(ToolError::File { verb: "read", path: self.name.clone(), source }),
        }
    }

    pub(in crate::tools::executor) async fn load_existing(
        &self,
        context: &Context,
    ) -> Result<Document, ToolError> {
        if let Some(document) = self.load(context).await? {
            return Ok(document);
        }
        let backend = &context.executor.backend;
        let (workspace, missing) = (PathBuf::from(backend.workspace()), PathBuf::from(&self.path));
        let near = match backend.is_here(&self.path) {
            true => context.interruptible(spawn_blocking(move || near_names(&workspace, &missing))).await??,
            false => Vec::new(),
        };
        let offer = if near.is_empty() { String::new() } else { format!(". These do: {}", near.join(", ")) };
        Err(ToolError::Failed(format!("{} does not exist{offer}", self.name)))
    }
}

/// A file whose contents the model may learn.
pub struct OpenFile {
    pub(in crate::tools::executor) target: Target,
    pub document: Document,
    /// The model has read an earlier version.
    pub has_changed: bool,
    secrets: Arc<Secrets>,
}

impl OpenFile {
    pub(in crate::tools::executor) fn new(executor: &Executor, target: Target, document: Document) -> Self {
        let has_changed = executor.read_log.lock().check_current(&target, &document).is_err();
        Self { target, document, has_changed, secrets: executor.services.secrets.clone() }
    }

    /// Masks the secrets in some of the file's text, which can then be cut anywhere.
    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask_found(text).into_owned()
    }
}

pub struct Read {
    pub(in crate::tools::executor) target: Target,
}

/// The part of a file that a read returns.
pub struct Page {
    pub done: Done,
    /// The lines that `done` holds in full, counted from 0.
    pub whole_lines: Vec<Range<usize>>,
    pub total_lines: usize,
}

impl Effect for Read {
    fn overlap(&self) -> Overlap {
        Overlap::IfItReads
    }

    fn action(&self) -> Action {
        Action::Read { path: self.target.name.clone() }
    }

    fn subject(&self) -> Option<Subject> {
        (!self.target.is_log).then(|| Subject::Read { path: self.target.path.clone() })
    }
}

impl Approved<'_, Read> {
    /// Reads an image, or a text file. `paginate` is given the masked text, and how many bytes the model has room for.
    pub async fn read(
        self,
        paginate: impl FnOnce(&str, usize) -> Result<Page, ToolError> + Send + 'static,
    ) -> Result<Done, ToolError> {
        let Self { effect: Read { target }, context } = self;
        let mut document = target.load_existing(context).await?;
        if is_image(&document.body) {
            let version = document.version;
            match context
                .interruptible(spawn_blocking(move || (Image::prepare(&document.body), document)))
                .await??
            {
                (Ok((image, size)), _) => {
                    let done = Done::new(
                        format!("image, {size}"),
                        format!("{} is an image of {size}.", target.name),
                    );
                    return Ok(Done {
                        images: vec![image],
                        stable_text: Some(format!("{version:?}")),
                        ..done
                    });
                }
                // A text can start as a GIF does.
                (Err(_), text) if str::from_utf8(&text.body).is_ok() && !text.is_binary() => document = text,
                (Err(error), _) => {
                    return Err(ToolError::Failed(format!("{} cannot be shown: {error}", target.name)));
                }
            }
        }
        if document.is_binary() {
            let size = byte_size(document.body.len() as u64);
            return Err(ToolError::Failed(format!("{} is binary ({size})", target.name)));
        }
        let version = document.version;
        let secrets = context.executor.services.secrets.clone();
        let room = context.room;
        let page = spawn_blocking(move || paginate(&secrets.mask_found(&document.text()), room)).await??;
        context.executor.read_log.lock().record_read(
            &target.path,
            version,
            &page.whole_lines,
            page.total_lines,
        );
        Ok(page.done)
    }
}

pub struct Write {
    target: Target,
    /// `None` if the file has these contents already.
    change: Option<Change>,
}

struct Change {
    replacement: Replacement,
    version: Version,
    diff: Diff,
    texts: Option<FileTexts>,
    was_empty: bool,
    keeps_crlf: bool,
}

impl Write {
    /// `old` is the file as it is now, and `body` is to take the place of its body.
    pub(in crate::tools::executor) async fn new(
        context: &Context,
        target: Target,
        old: Option<Document>,
        body: Vec<u8>,
    ) -> Result<Self, ToolError> {
        if target.is_log {
            return Err(ToolError::Failed("a command's log can only be read".into()));
        } else if body.len() as u64 > LARGEST_FILE {
            return Err(ToolError::File {
                verb: "write",
                path: target.name,
                source: too_large(LARGEST_FILE),
            });
        } else if old.as_ref().is_some_and(|old| old.body == body) {
            return Ok(Self { target, change: None });
        }
        let secrets = context.executor.services.secrets.clone();
        let (path, links) = (target.path.clone(), target.links);
        let keeps_texts = context.executor.front_end() == FrontEnd::Editor;
        let comparing = spawn_blocking(move || Change::new(path, links, old, body, keeps_texts, &secrets));
        Ok(Self { target, change: Some(context.interruptible(comparing).await???) })
    }
}

impl Change {
    fn new(
        path: String,
        links: Links,
        old: Option<Document>,
        body: Vec<u8>,
        keeps_texts: bool,
        secrets: &Secrets,
    ) -> Result<Self, ToolError> {
        let before = old.as_ref().map(Document::text).unwrap_or_default();
        let after = String::from_utf8_lossy(&body);
        check_no_stand_in_is_added(&before, &after, secrets)?;
        let diff = Diff::between(&before, &after, secrets);
        let texts = (keeps_texts && before.len() + after.len() <= LARGEST_FOR_EDITOR).then(|| {
            let [before, new] = [&*before, &*after].map(|text| secrets.mask_found(text).into_owned());
            FileTexts { path: path.clone(), old: old.is_some().then_some(before), new }
        });
        let was_empty = before.is_empty();
        let keeps_crlf = before.contains("\r\n") && after.contains("\r\n");
        let bytes = match &old {
            Some(old) => old.encode(body),
            None => body,
        };
        let version = Version::of(&bytes);
        let replacement = Replacement { path, links, expected: old.map(|old| old.version), bytes };
        Ok(Self { replacement, version, diff, texts, was_empty, keeps_crlf })
    }
}

/// A model that copies a mask or a cut marker into a file would destroy the text that it stands for.
fn check_no_stand_in_is_added(before: &str, after: &str, secrets: &Secrets) -> Result<(), ToolError> {
    let is_added = |text: &&str| after.matches(*text).count() > before.matches(*text).count();
    let masks = secrets.masks();
    if let Some(mask) = masks.iter().map(String::as_str).find(is_added) {
        return Err(ToolError::Failed(format!(
            "{mask} stands for a secret that you cannot see, and must not be written. Use edit_file on the text around it."
        )));
    }
    let may_have_marker =
        ["…]", "; continue with offset ", "tools keep]"].iter().any(|piece| after.contains(piece));
    if may_have_marker
        && let Some(marker) = CUT_MARKER.find_iter(after).map(|found| found.as_str()).find(is_added)
    {
        return Err(ToolError::Failed(format!(
            "{marker} is peri's mark for text that was cut from a result, and must not be written. Use edit_file on the text around it."
        )));
    }
    Ok(())
}

impl Effect for Write {
    fn action(&self) -> Action {
        let Some(change) = &self.change else { return self.target.edit_action() };
        Action::Edit {
            path: self.target.name.clone(),
            diff: change.diff.text.clone(),
            is_new: change.was_empty,
            files: change.texts.iter().cloned().collect(),
        }
    }

    fn subject(&self) -> Option<Subject> {
        self.change.as_ref().map(|_| Subject::Write { path: self.target.path.clone() })
    }
}

impl Approved<'_, Write> {
    /// Writes the file, unless it has changed since the effect was prepared.
    pub async fn write(self) -> Result<Done, ToolError> {
        let Self { effect: Write { target, change }, context } = self;
        let Some(Change { replacement, version, diff, was_empty, keeps_crlf, .. }) = change else {
            return Ok(Done::new(
                "unchanged",
                "Nothing changed: the file has that text already, and the file tools keep its line endings. To change those, use the shell.",
            ));
        };
        let before = replacement.expected;
        let verb = if replacement.expected.is_some() { "Changed" } else { "Created" };
        match context.executor.backend.replace(replacement).await {
            Ok(()) => context.executor.read_log.lock().record_write(
                &target.path,
                before.filter(|_| !was_empty),
                version,
            ),
            Err(ReplaceError::Changed) => return Err(ToolError::Changed(target.name)),
            Err(error) => {
                return Err(ToolError::File {
                    verb: "write",
                    path: target.name,
                    source: io::Error::other(error),
                });
            }
        }
        let summary = format!("+{} -{}", diff.added, diff.removed);
        let endings = if keeps_crlf { " Its CRLF line endings were kept." } else { "" };
        Ok(Done::new(&summary, format!("{verb} {} ({summary} lines).{endings}", target.name)))
    }
}
