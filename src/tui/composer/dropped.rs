//! Recognises the files that have been dragged onto the terminal, which arrive as a paste of their paths.

use std::path::PathBuf;

use crate::images::has_image_extension;

const LONGEST: usize = 8192;

/// The images that `pasted` names, if it is nothing but their full paths.
pub fn image_paths(pasted: &str) -> Vec<PathBuf> {
    let image = |word: &str| {
        let as_url = reqwest::Url::parse(word)
            .ok()
            .filter(|url| url.scheme() == "file")
            .and_then(|url| url.to_file_path().ok());
        // Even looking at a network path would sign in to its server.
        let is_usable = |path: &PathBuf| {
            path.is_absolute()
                && !path.to_string_lossy().starts_with(r"\\")
                && has_image_extension(path)
                && path.is_file()
        };
        Some(as_url.unwrap_or_else(|| crate::files::expand_home(word))).filter(is_usable)
    };
    let pasted = Some(pasted.trim()).filter(|pasted| pasted.len() <= LONGEST).unwrap_or_default();
    // Some terminals quote or escape a path as a shell would, and some do not.
    let whole = image(pasted.trim_matches('"')).map(|path| vec![path]);
    whole
        .or_else(|| shell_words::split(pasted).ok()?.iter().map(|word| image(word)).collect())
        .unwrap_or_default()
}
