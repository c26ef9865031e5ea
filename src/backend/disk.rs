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
    let (mut replacement, existing) = match (builder.prefix(".peri-").tempfile_in(folder), existing) {
        (Err(error), Some((_, file))) if error.kind() == io::ErrorKind::PermissionDenied => {
            return overwrite(file, bytes);
        }
        (replacement, existing) => (replacement?, existing),
    };
    replacement.write_all(bytes)?;
    replacement.as_file().sync_data()?;
    if let Some((metadata, file)) = existing {
        if !can_stand_in(replacement.as_file(), &file, &metadata) {
            // The copy has shown that there is room.
            return overwrite(file, bytes);
        }
        replacement.as_file().set_permissions(metadata.permissions())?;
    }
    replacement.persist(&path)?;
    Ok(())
}

fn overwrite(mut file: File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)
}

/// Gives `replacement` the owner and the extended attributes, which on Linux hold the access control list.
#[cfg(unix)]
fn can_stand_in(replacement: &File, original: &File, metadata: &Metadata) -> bool {
    use std::os::unix::fs::{MetadataExt, fchown};

    use xattr::FileExt;
    let copy = |name: std::ffi::OsString| match (original.get_xattr(&name)?, replacement.get_xattr(&name)?) {
        (wanted, present) if wanted == present => Ok(()),
        // These vouch for the old contents.
        _ if ["security.capability", "security.ima", "security.evm"].iter().any(|void| name == *void) => {
            Ok(())
        }
        (Some(wanted), _) => replacement.set_xattr(name, &wanted),
        (None, _) => replacement.remove_xattr(name),
    };
    metadata.nlink() == 1
        && fchown(replacement, Some(metadata.uid()), Some(metadata.gid())).is_ok()
        && [original, replacement]
            .into_iter()
            .flat_map(FileExt::list_xattr)
            .flatten()
            .try_for_each(copy)
            .is_ok()
}

#[cfg(windows)]
fn can_stand_in(_: &File, original: &File, _: &Metadata) -> bool {
    winapi_util::file::information(original).is_ok_and(|information| information.number_of_links() == 1)
}
