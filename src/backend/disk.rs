//! Writes one of the user's files so that a crash leaves the old or the new, and nothing else about it changes.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::Path;

use crate::files::physical;

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = physical(path);
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    // Renaming would replace even a file that may not be written, so ask first.
    let existing = match File::options().write(true).open(&path) {
        Ok(file) => Some((file.metadata()?, file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => fs::create_dir_all(folder).map(|()| None)?,
        Err(error) => return Err(error),
    };
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    if existing.is_none() {
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    }
    let mut replacement = builder.prefix(".peri-").tempfile_in(folder)?;
    replacement.write_all(bytes)?;
    replacement.as_file().sync_data()?;
    if let Some((metadata, mut file)) = existing {
        if !can_stand_in(replacement.as_file(), &file, &metadata) {
            // Only writing in place keeps its other names and its owner. The copy has shown that there is room.
            file.write_all(bytes)?;
            return file.set_len(bytes.len() as u64);
        }
        replacement.as_file().set_permissions(metadata.permissions())?;
    }
    replacement.persist(&path)?;
    Ok(())
}

#[cfg(unix)]
fn can_stand_in(replacement: &File, _: &File, original: &Metadata) -> bool {
    use std::os::unix::fs::{MetadataExt, fchown};
    original.nlink() == 1 && fchown(replacement, Some(original.uid()), Some(original.gid())).is_ok()
}

#[cfg(windows)]
fn can_stand_in(_: &File, original: &File, _: &Metadata) -> bool {
    winapi_util::file::information(original).is_ok_and(|information| information.number_of_links() == 1)
}
