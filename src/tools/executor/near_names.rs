//! Finds what the model may have meant by a file that does not exist.

use std::path::Path;

use ignore::WalkBuilder;

const MOST_LOOKED_AT: usize = 20_000;
const MOST_OFFERED: usize = 4;
const LEAST_LIKENESS: f64 = 0.85;

/// The files in `workspace` whose names are most like that of `missing`, relative to `workspace`.
pub fn near_names(workspace: &Path, missing: &Path) -> Vec<String> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let stem = |name: &str| name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned();
    let wanted = name(missing);
    let siblings = missing
        .parent()
        .filter(|folder| folder.starts_with(workspace))
        .and_then(|folder| folder.read_dir().ok());
    let siblings = siblings.into_iter().flatten().flatten().map(|entry| entry.path());
    let others =
        WalkBuilder::new(workspace).require_git(false).build().flatten().map(ignore::DirEntry::into_path);
    let mut found = Vec::new();
    for path in siblings.chain(others).take(MOST_LOOKED_AT) {
        let own = name(&path);
        let likeness = strsim::jaro_winkler(&stem(&own), &stem(&wanted));
        if likeness >= LEAST_LIKENESS {
            let rank = likeness
                + f64::from(u8::from(own == wanted))
                + strsim::jaro(&path.to_string_lossy(), &missing.to_string_lossy());
            found.push((rank, path));
        }
    }
    found.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    found.dedup();
    let relative = found
        .iter()
        .filter_map(|(_, path)| path.strip_prefix(workspace).ok())
        .filter(|path| !path.as_os_str().is_empty());
    relative.take(MOST_OFFERED).map(|path| path.display().to_string()).collect()
}
