//! Where the workspace is in a throw-away container.

pub struct Mount {
    /// The workspace on this machine.
    pub source: String,
    /// The same path, so that paths in output are true on both sides. Windows' paths cannot be, and get `/workspace`.
    pub target: String,
}

impl Mount {
    pub fn of(workspace: &str) -> Self {
        let target = if workspace.starts_with('/') { workspace } else { "/workspace" };
        Self { source: workspace.to_owned(), target: target.to_owned() }
    }

    /// The value of the engine's `--mount`, which is a row of CSV.
    pub fn option(&self) -> String {
        let [source, target] = [&self.source, &self.target].map(|path| path.replace('"', "\"\""));
        format!(r#"type=bind,"source={source}","target={target}""#)
    }

    /// The container's path for one in the workspace. Any other is the container's already.
    pub fn inside(&self, path: &str) -> String {
        match below(path, &self.source) {
            Some(rest) if self.source != self.target => format!("{}{}", self.target, rest.replace('\\', "/")),
            _ => path.to_owned(),
        }
    }

    /// This machine's path for one under the mount. Any other stays the container's.
    pub fn outside(&self, path: &str) -> String {
        match below(path, &self.target) {
            Some(rest) if self.source != self.target => {
                let source = if rest.is_empty() { &self.source } else { self.source.trim_end_matches('\\') };
                format!("{source}{}", rest.replace('/', "\\"))
            }
            _ => path.to_owned(),
        }
    }
}

/// What follows `folder` in `path`, with its first separator.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder.trim_end_matches('\\'))
        .filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_workspace_is_translated_both_ways() {
        let mount = Mount::of(r"C:\my, app");
        assert_eq!(mount.option(), r#"type=bind,"source=C:\my, app","target=/workspace""#);
        let pairs = [
            (r"C:\my, app\src\a", "/workspace/src/a"),
            (r"C:\my, app", "/workspace"),
            ("/workspace2", "/workspace2"),
        ];
        for (here, there) in pairs {
            assert_eq!([mount.inside(here), mount.outside(there)], [there, here]);
        }
        let drive = Mount::of(r"D:\");
        assert_eq!([drive.inside(r"D:\src"), drive.outside("/workspace/src")], ["/workspace/src", r"D:\src"]);
        assert_eq!(Mount::of("/app").inside(r"/app/a\b"), r"/app/a\b");
    }
}
