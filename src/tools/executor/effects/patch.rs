//! Several changes to files, which are all approved before any is made.

use std::io;

use super::{Approved, Effect, Target, Write};
use crate::approval::Subject;
use crate::protocol::Action;
use crate::tools::error::ToolError;
use crate::tools::executor::Context;
use crate::tools::result::Done;

pub enum FileChange {
    Write(Write),
    Move(Move),
}

/// Renames or deletes a file on this machine.
pub struct Move {
    pub(in crate::tools::executor) from: Target,
    /// `None` deletes it.
    pub(in crate::tools::executor) to: Option<Target>,
    /// What a deletion would remove, or else a line that says what happens.
    pub(in crate::tools::executor) diff: String,
}

/// One of the paths that a `Move` changes, each of which is judged.
struct End<'a>(&'a Move, &'a Target);

impl Effect for End<'_> {
    fn action(&self) -> Action {
        Action::Edit {
            path: self.0.from.name.clone(),
            diff: self.0.diff.clone(),
            is_new: false,
            files: Vec::new(),
        }
    }

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Write { path: self.1.path.clone() })
    }
}

impl Context {
    pub(in crate::tools::executor) async fn apply(
        &mut self,
        mut changes: Vec<FileChange>,
    ) -> Result<Done, ToolError> {
        let (mut diffs, mut texts) = (Vec::new(), Vec::new());
        for change in &mut changes {
            let action = match change {
                FileChange::Write(write) => self.decide(write).await.map(|()| write.action())?,
                FileChange::Move(moved) => {
                    for target in moved.to.iter().chain([&moved.from]) {
                        self.decide(&mut End(moved, target)).await?;
                    }
                    End(moved, &moved.from).action()
                }
            };
            if let Action::Edit { path, diff, files, .. } = action {
                texts.extend(files);
                diffs.push((path, diff));
            }
        }
        let mut paths: Vec<_> = diffs.iter().map(|(path, _)| path.as_str()).collect();
        paths.dedup();
        let with_heading = |(path, diff): &(String, String)| {
            if paths.len() == 1 { diff.clone() } else { format!("@@ {path}\n{diff}") }
        };
        self.reporter.plan(Action::Edit {
            path: paths.join(", "),
            diff: diffs.iter().map(with_heading).collect(),
            is_new: false,
            files: if texts.len() == diffs.len() { texts } else { Vec::new() },
        });
        self.reporter.start();
        let mut made = Vec::new();
        for change in changes {
            let result = match change {
                FileChange::Write(effect) => {
                    Approved { effect, context: self }.write().await.map(|done| done.details)
                }
                FileChange::Move(moved) => moved.perform().await,
            };
            match result {
                Ok(line) => made.push(line),
                Err(error) if made.is_empty() => return Err(error),
                Err(error) => {
                    return Err(ToolError::Failed(format!(
                        "the patch stopped partway: {error}\nThis much was done:\n{}",
                        made.join("\n")
                    )));
                }
            }
        }
        Ok(Done::new(
            format!("{} file{}", paths.len(), if paths.len() == 1 { "" } else { "s" }),
            made.join("\n"),
        ))
    }
}

impl Move {
    async fn perform(self) -> Result<String, ToolError> {
        let Self { from, to, .. } = self;
        let failed = |source: io::Error| ToolError::File {
            verb: if to.is_some() { "move" } else { "delete" },
            path: from.name.clone(),
            source,
        };
        crate::backend::move_here(&from.path, to.as_ref().map(|to| to.path.as_str()), from.links)
            .await
            .map_err(failed)?;
        Ok(to.map_or_else(
            || format!("Deleted {}.", from.name),
            |to| format!("Moved {} to {}.", from.name, to.name),
        ))
    }
}
