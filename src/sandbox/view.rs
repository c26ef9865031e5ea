//! How paths look from inside the sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// How one path, and everything under it that has no view of its own, looks to a command.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum View {
    Read,
    Write,
    /// The user's files can be read. Changes go to a layer above them, which lasts for the run.
    Cache,
    /// Starts empty, lasts for the run, and is seen by the file tools too.
    Temporary,
    /// Starts empty, and is kept in memory.
    Empty,
    /// A folder that only leads to other views. Whatever else it holds is refused.
    Passage,
    /// Like `Passage`, but new files can be made, which are kept in memory.
    Throwaway,
    /// A copy of a configuration file.
    Copy(String),
    /// A copy of a configuration file without its secrets.
    Redacted(String),
    Link(OsString),
    /// Any use is refused.
    Hidden,
}

impl View {
    /// Whether commands see the real files.
    pub fn exposes(&self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Cache)
    }
}

/// Views by their real path, so that a folder comes before what it holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(OsString, View)>", into = "Vec<(OsString, View)>")]
pub struct Views(pub BTreeMap<PathBuf, View>);

impl Views {
    /// The view that applies to `path`, with the path that it was given for.
    pub fn of(&self, path: &Path) -> Option<(&Path, &View)> {
        path.ancestors()
            .find_map(|place| self.0.get_key_value(place))
            .map(|(place, view)| (place.as_path(), view))
    }

    /// The view of the folder that holds `path`.
    pub fn around(&self, path: &Path) -> Option<&View> {
        self.of(path.parent()?).map(|(_, view)| view)
    }

    pub fn exposes(&self, path: &Path) -> bool {
        self.of(path).is_some_and(|(_, view)| view.exposes())
    }

    pub fn set(&mut self, path: impl Into<PathBuf>, view: View) {
        self.0.insert(path.into(), view);
    }
}

// serde takes only Unicode for a `PathBuf`.
impl From<Vec<(OsString, View)>> for Views {
    fn from(list: Vec<(OsString, View)>) -> Self {
        Self(list.into_iter().map(|(path, view)| (path.into(), view)).collect())
    }
}

impl From<Views> for Vec<(OsString, View)> {
    fn from(views: Views) -> Self {
        views.0.into_iter().map(|(path, view)| (path.into(), view)).collect()
    }
}
