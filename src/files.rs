//! Creates peri's own files, which only the user can read, and reads the text files that users write for
//! peri.

use std::fs::{DirBuilder, File, OpenOptions};
use std::hash::Hasher;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

/// Creates a file that must not exist yet, and the folders above it.
pub fn create(path: &Path) -> io::Result<File> {
    open(path, OpenOptions::new().read(true).write(true).create_new(true))
}

/// Opens a file for appending, creating the file and its folders if need be.
pub fn append(path: &Path) -> io::Result<File> {
    open(path, OpenOptions::new().append(true).create(true))
}

/// Atomically replaces a file's contents. A symbolic link is followed, not replaced.
pub fn replace(path: &Path, contents: &str) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents.as_bytes())?;
    move_into_place(file, &path)
}

/// Renames `replacement` to `path`. A mount point, such as a single file that Docker shares, cannot be renamed
/// over, so that is overwritten instead.
pub fn move_into_place(replacement: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    match replacement.persist(path) {
        Err(failure) if failure.error.kind() == io::ErrorKind::ResourceBusy => {
            overwrite(File::options().write(true).open(path)?, &std::fs::read(failure.file.path())?)
        }
        result => Ok(result.map(drop)?),
    }
}

/// Writes `bytes` over the contents of `file`. Unlike a rename, this is not atomic.
pub fn overwrite(mut file: File, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)
}

/// Waits until `file` has been handed to its disk. On macOS the standard library would also empty the disk's own cache,
/// with `F_FULLFSYNC`, which SMB shares refuse.
pub fn sync(file: &File) -> io::Result<()> {
    #[cfg(target_os = "macos")]
    return Ok(rustix::fs::fsync(file)?);
    #[cfg(not(target_os = "macos"))]
    file.sync_data()
}

/// Creates a folder and any missing parents, private to the user on Unix.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Removes a folder of peri's own as far as it can, with the read-only folders that tools such as Go leave in it.
pub fn remove_tree(path: &Path) {
    #[cfg(unix)]
    fn unlock(folder: &Path) {
        let _ = std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .for_each(|entry| unlock(&entry.path()));
    }
    // A process that is being killed may still add a file.
    for _ in 0..3 {
        if std::fs::remove_dir_all(path).is_ok() || !path.exists() {
            break;
        }
        #[cfg(unix)]
        unlock(path);
    }
}

fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        create_folder(folder)?;
    }
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    options.open(path)
}

/// The file called `name` in `folder`, in any letter case.
pub fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let exact = folder.join(name);
    if exact.exists() {
        return Some(exact);
    }
    let mut entries = folder.read_dir().ok()?.flatten();
    entries.find(|entry| entry.file_name().eq_ignore_ascii_case(name)).map(|entry| entry.path())
}

/// Reads a regular file. Fails if the file is larger than `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        // Opening a pipe or a device could wait for ever.
        return Err(io::Error::other(if metadata.is_dir() {
            "it is a folder"
        } else {
            "it is not a regular file"
        }));
    }
    let mut bytes = Vec::new();
    if metadata.len() <= limit {
        bytes.reserve(metadata.len() as usize + 1);
        File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if metadata.len().max(bytes.len() as u64) > limit {
        return Err(too_large(limit));
    }
    Ok(bytes)
}

/// The error for input that exceeds `limit` bytes.
pub fn too_large(limit: u64) -> io::Error {
    let size = if limit >= 1 << 20 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
    io::Error::other(format!("it is larger than the limit of {size}"))
}

/// Decodes `bytes` as UTF-8, or as their byte order mark says, and converts CRLF to LF.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// Twelve random hexadecimal digits, for a name that must not be taken.
pub fn random_id() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// Hashes `text` to sixteen hex digits that are the same in every run and release. Not cryptographic.
pub fn digest(text: &str) -> String {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    format!("{:016x}", hasher.finish().swap_bytes())
}

/// The real path of a file that exists. On Windows it has the form that people and programs write.
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    let real = dunce::canonicalize(path)?;
    if !cfg!(windows) {
        return Ok(real);
    }
    let absolute = std::path::absolute(path)?;
    let drive = absolute.to_str().and_then(|path| path.get(..3)).filter(|root| root.ends_with(":\\"));
    let mapping = drive.and_then(|root| Some((root, dunce::canonicalize(root).ok()?)));
    let mapping = mapping.as_ref().and_then(|(root, target)| Some((*root, target.to_str()?)));
    Ok(real.to_str().map_or(real.clone(), |real| plain_windows_path(real, mapping).into()))
}

/// Rewrites the real path that Windows gives. `mapping` is the root of the drive that was asked about, and where that
/// root really is.
pub fn plain_windows_path(real: &str, mapping: Option<(&str, &str)>) -> String {
    let on_drive = mapping.and_then(|(root, target)| {
        let rest = real.strip_prefix(target.trim_end_matches('\\'))?;
        (rest.is_empty() || rest.starts_with('\\'))
            .then(|| root.to_uppercase() + rest.trim_start_matches('\\'))
    });
    on_drive.unwrap_or_else(|| {
        real.strip_prefix(r"\\?\UNC\").map_or(real.to_owned(), |rest| format!(r"\\{rest}"))
    })
}

/// Resolves the symbolic links in `path`, even if its last components do not exist yet.
pub fn resolve_links(path: &Path) -> PathBuf {
    fn follow(path: &Path, links_left: u8) -> PathBuf {
        if let Ok(real) = canonical(path) {
            return real;
        }
        let mut real = PathBuf::new();
        for part in path.components() {
            match part {
                std::path::Component::ParentDir => drop(real.pop()),
                part => real.push(part),
            }
            if let (Ok(target), Some(folder), 1..) = (real.read_link(), real.parent(), links_left) {
                real = follow(&folder.join(target), links_left - 1);
            }
        }
        real
    }
    // Linux follows as many, which is more than macOS or Windows do for one path.
    follow(path, 40)
}

/// How many names `file` has. One that has been deleted has none.
pub fn link_count(file: &File) -> io::Result<u64> {
    #[cfg(unix)]
    return Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?));
    #[cfg(windows)]
    return Ok(winapi_util::file::information(file)?.number_of_links());
}

/// The top folder of the git repository that holds `path`.
pub fn repository_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// Replaces a leading `~/` with the user's home folder.
pub fn expand_home(path: &str) -> PathBuf {
    path.strip_prefix("~/")
        .zip(std::env::home_dir())
        .map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

/// A command's whole log, for the user to read. `None` if it has gone, or is too large to hold.
pub fn read_log(path: &Path) -> Option<String> {
    read(path, 256 << 20).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_share_has_its_plain_name_and_a_mapped_drive_its_letter() {
        let mapped = Some((r"z:\", r"\\?\UNC\server\share\"));
        let cases = [
            (r"\\?\UNC\wsl.localhost\Ubuntu\home", None, r"\\wsl.localhost\Ubuntu\home"),
            (r"\\?\UNC\server\share\app\a", mapped, r"Z:\app\a"),
            (r"\\?\UNC\server\share", mapped, r"Z:\"),
            // A link has led off the drive.
            (r"\\?\UNC\server\shared", mapped, r"\\server\shared"),
            (r"C:\app", Some((r"C:\", r"C:\")), r"C:\app"),
        ];
        for (real, mapping, plain) in cases {
            assert_eq!(super::plain_windows_path(real, mapping), plain);
        }
    }
}
