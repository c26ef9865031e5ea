//! A record's images, whose bytes are kept in files beside the conversation.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::files;
use crate::images::{Format, Image};

/// Where the images of the conversation at `path` are.
pub fn folder(path: &Path) -> PathBuf {
    path.with_extension("files")
}

/// Saves `image`, and returns the block that refers to it.
pub fn save(folder: &Path, image: &Image) -> io::Result<Value> {
    let bytes = image.bytes()?;
    let name = format!(
        "{:.24}.{}",
        blake3::hash(&bytes).to_hex().as_str(),
        if image.format == Format::Png { "png" } else { "jpg" }
    );
    let path = folder.join(&name);
    if !path.metadata().is_ok_and(|saved| saved.len() == bytes.len() as u64) {
        // A crash may have left part of it.
        let _ = std::fs::remove_file(&path);
        files::create(&path)?.write_all(&bytes)?;
    }
    Ok(json!({"image": {"file": name, "media_type": image.format.media_type()}}))
}

/// `None` for a block of another kind.
pub fn load(folder: &Path, block: &Value) -> Option<Image> {
    let image = &block["image"];
    let format =
        [Format::Png, Format::Jpeg].into_iter().find(|format| image["media_type"] == format.media_type())?;
    Some(Image::saved(format, folder.join(Path::new(image["file"].as_str()?).file_name()?)))
}
