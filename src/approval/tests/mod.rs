mod commands;
mod composed;
mod rules;
mod secrets;

use std::path::PathBuf;
use std::process::Command;

use super::*;
use crate::process::{Bounds, Invocation, Scratch};
use crate::shell::{Family, Host};

/// A small repository with a secret that git ignores, and a link that leads out.
struct Project {
    _folder: tempfile::TempDir,
    root: PathBuf,
    settings: Settings,
    has_sandbox: bool,
}

impl Project {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("work");
        let project = Self { _folder: folder, root, settings: Settings::default(), has_sandbox: false };
        std::fs::create_dir(&project.root).unwrap();
        project.run("sh", "mkdir src sub conf opts; echo 'fn main() {}' >src/main.rs; echo a >a.txt; echo b >b.txt; echo {} >package.json; echo x >sub/x
            echo .env >.gitignore; echo PASSWORD=1 >conf/.env; echo private >../diary; ln -s ../.. sub/out; touch opts/-delete
            git init -q; git add .; git -c user.name=t -c user.email=t commit -qm first; git -c user.name=t -c user.email=t commit --allow-empty -qm second; git branch -M main");
        project
    }

    fn run(&self, shell: &str, command: &str) -> String {
        let mut shell = Command::new(shell);
        shell.args(["-c", command]).current_dir(&self.root).env("HOME", self.root.parent().unwrap());
        let guard =
            GitGuard::default().variables(None).into_iter().filter_map(|(name, value)| Some((name, value?)));
        String::from_utf8_lossy(&shell.envs(guard).output().unwrap().stdout).into_owned()
    }

    fn verdict(&self, family: Family, command: &str) -> Verdict {
        let (host, elsewhere) = (Host::current(), Path::new("/nonexistent"));
        let resolve = |path: &str| path.replacen('~', &self.root.parent().unwrap().to_string_lossy(), 1);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let scratch = Scratch::unwatched();
        let run = |mut invocation: Invocation| {
            invocation.env.push(("HOME".into(), Some(self.root.parent().unwrap().into())));
            let bounds = Bounds { time: std::time::Duration::from_secs(60), bytes: 1 << 20 };
            runtime.block_on(scratch.spawner().collect(&invocation, bounds)).ok()
        };
        let workspace = Workspace {
            skills: &[],
            run: &run,
            root: &self.root,
            logs: elsewhere,
            config: elsewhere,
            host: &host,
            resolve: &resolve,
            sandbox: self.has_sandbox.then_some(&|_, _| true),
        };
        let shell = Shell::new(family, "shell", "shell", host.environment());
        Policy { settings: &self.settings, workspace: Some(&workspace), wants_only_reads: true }.command(
            command,
            &shell,
            self.root.to_str().unwrap(),
            false,
        )
    }

    fn allows(&self, command: &str) -> bool {
        self.verdict(Family::Bash, command).is_allowed()
    }
}

/// What an answer of "always" would save.
fn lasting_grant(verdict: Verdict) -> Option<Grant> {
    verdict.grant.filter(|grant| !matches!(grant, Grant::Repeat(_)))
}
