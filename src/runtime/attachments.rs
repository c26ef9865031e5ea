//! The images that go with a message of the user's.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use tokio::task::spawn_blocking;

use super::State;
use crate::files;
use crate::images::{self, Attachment, Image, has_image_extension};
use crate::protocol::{Event, Level};

const MOST: usize = 8;

/// `@path` or `@"path"`. Punctuation after a path belongs to the sentence.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u:\B)@(?:"([^"\n]+)"|([^ \t\n"]*[^ \t\n".,;:!?)]))"#).expect("the pattern is valid")
});

fn mentioned_image<'a>(mention: &Captures<'a>) -> Option<&'a str> {
    Some(mention.get(1).or(mention.get(2))?.as_str()).filter(|name| has_image_extension(name.as_ref()))
}

pub fn mentions_image(text: &str) -> bool {
    text.contains('@') && MENTION.captures_iter(text).any(|mention| mentioned_image(&mention).is_some())
}

/// Takes the images that wait for the next message, and those that `text` mentions. Returns the text with a label for
/// each.
pub async fn attach(state: &Arc<State>, text: &str) -> Result<(String, Vec<Image>), String> {
    let waiting = std::mem::take(&mut *state.attachments.lock());
    // Piped text may be anybody's, and must not send the user's pictures.
    let has_mentions = state.is_attended() && mentions_image(text);
    if waiting.is_empty() && !has_mentions {
        return Ok((text.to_owned(), Vec::new()));
    }
    let (state, mut text) = (state.clone(), text.to_owned());
    let preparing = spawn_blocking(move || {
        let mut files = Vec::new();
        let label = |mention: &Captures| match mentioned_image(mention)
            .map(|name| (name, locate(&state, name)))
        {
            Some((name, path)) if has_mentions && path.is_file() => {
                let shown =
                    if path.starts_with(state.tools.jobs().scratch().path()) { "clipboard" } else { name };
                files.push((shown.to_owned(), path));
                format!("[image: {shown}]")
            }
            _ => mention[0].to_owned(),
        };
        text = MENTION.replace_all(&text, label).into_owned();
        if files.len() + waiting.len() > MOST {
            return Err(format!("a message can have at most {MOST} images"));
        }
        let labels: Vec<_> =
            waiting.iter().map(|attachment| format!("[image: {}]", attachment.name)).collect();
        text.extend(
            labels
                .iter()
                .filter(|label| !text.contains(*label))
                .map(|label| format!("\n{label}"))
                .collect::<Vec<_>>(),
        );
        let read = files.into_iter().map(|(name, path)| read(name, &path));
        let prepare = |attachment: Result<Attachment, String>| {
            let Attachment { name, bytes } = attachment?;
            Image::prepare(&bytes)
                .map(|(image, _)| image)
                .map_err(|error| format!("{name} could not be attached: {error}"))
        };
        Ok((text, read.chain(waiting.into_iter().map(Ok)).map(prepare).collect::<Result<_, _>>()?))
    });
    preparing.await.map_err(|error| error.to_string())?
}

/// The user's files are on this machine, wherever commands run.
fn locate(state: &State, name: &str) -> PathBuf {
    let backend = state.tools.backend();
    let resolved = backend.resolve(name);
    if backend.is_here(&resolved) { resolved.into() } else { files::expand_home(name) }
}

pub fn read(name: String, path: &std::path::Path) -> Result<Attachment, String> {
    match files::read(path, images::LARGEST_FILE) {
        Ok(bytes) => Ok(Attachment { name, bytes: bytes.into() }),
        Err(error) => Err(format!("{name} could not be attached: {error}")),
    }
}

/// Saves the clipboard's image among peri's temporary files, and has the front end paste its path.
pub async fn paste(state: Arc<State>) {
    let scratch = state.tools.jobs().scratch();
    let path = scratch.folder().join(format!("clipboard-{:04x}.png", fastrand::u16(..)));
    let saved = path.clone();
    match spawn_blocking(move || images::save_clipboard(&saved)).await {
        Ok(Ok(())) => state.events.send(Event::ImagePasted { path }),
        Ok(Err(error)) => state.say(
            Level::Warning,
            format!("No image could be taken from the clipboard: {error} Paste a file's path instead."),
        ),
        Err(error) => state.say(Level::Error, error),
    }
}
