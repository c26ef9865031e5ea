//! What a tool may do while it prepares a call: look, but not act.

use super::Context;
use super::effects::{Command, JobTarget, Move, OpenFile, Read, Target, Write};
use crate::jobs::Origin;
use crate::output::Diff;
use crate::protocol::Action;
use crate::tools::document::Document;
use crate::tools::error::ToolError;

/// The only source of effects that name a command, a file or a job.
pub struct Preview<'a> {
    context: &'a mut Context,
}

impl<'a> Preview<'a> {
    pub(super) fn new(context: &'a mut Context) -> Self {
        Self { context }
    }

    /// Sets what the user is shown if preparing fails.
    pub fn show(&mut self, action: Action) {
        self.context.reporter.plan(action);
    }

    /// Does slow work on another thread. An interrupt ends the wait for it.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, ToolError> {
        Ok(self.context.interruptible(tokio::task::spawn_blocking(work)).await??)
    }

    /// A foreground command in the selected shell. An empty `folder` means the workspace.
    pub fn command(&self, text: &str, folder: &str) -> Result<Command, ToolError> {
        Command::new(&self.context.executor.backend, text, folder, Origin::Model)
    }

    pub fn read(&self, path: &str) -> Read {
        Read { target: Target::new(&self.context.executor, path, false) }
    }

    /// Opens a file to work out an edit. Whether text matches, and what is near it, tells the model what the file
    /// holds, so this needs the same approval as reading it.
    pub async fn open_to_edit(&mut self, path: &str) -> Result<OpenFile, ToolError> {
        let mut read = self.read(path);
        if !self.context.executor.read_log.lock().knows(&read.target.path) {
            self.context.decide(&mut read).await?;
        }
        self.show(read.target.edit_action());
        let document = read.target.load_existing(self.context).await?;
        Ok(OpenFile::new(&self.context.executor, read.target, document))
    }

    /// The effect of giving `file` the contents `body`.
    pub async fn edit(&self, file: OpenFile, body: Vec<u8>) -> Result<Write, ToolError> {
        Write::new(self.context, file.target, Some(file.document), body).await
    }

    /// The effect of creating a file, or of replacing one that the model has seen all of. `body` makes the contents
    /// from the present ones.
    pub async fn replace(
        &mut self,
        path: &str,
        body: impl FnOnce(Option<&Document>) -> Result<Vec<u8>, ToolError>,
    ) -> Result<Write, ToolError> {
        let target = Target::new(&self.context.executor, path, true);
        self.show(target.edit_action());
        let old = target.load(self.context).await?;
        if let Some(old) = &old {
            self.context.executor.read_log.lock().check_replaceable(&target, old)?;
        }
        let body = body(old.as_ref())?;
        Write::new(self.context, target, old, body).await
    }

    /// The effect of renaming a file, or with no `to` of deleting it.
    pub async fn relocate(&mut self, path: &str, to: Option<&str>) -> Result<Move, ToolError> {
        let executor = self.context.executor.clone();
        let backend = &executor.backend;
        let is_link = std::path::Path::new(&backend.resolve(path)).is_symlink();
        if is_link || !to.into_iter().chain([path]).all(|end| backend.is_here(&backend.resolve(end))) {
            return Err(ToolError::Failed(format!(
                "nothing changed: a patch cannot move or delete {path}, which is remote or a link. Use the shell for that."
            )));
        }
        let file = self.open_to_edit(path).await?;
        let to = to.map(|to| Target::new(&executor, to, true));
        let diff = match &to {
            Some(to) if to.load(self.context).await?.is_some() => {
                return Err(ToolError::Failed(format!("nothing changed: {} exists already", to.name)));
            }
            Some(to) => format!("@@ moved to {}\n", to.name),
            None => format!(
                "@@ deleted\n{}",
                Diff::between(&file.document.text(), "", &executor.services.secrets).text
            ),
        };
        Ok(Move { from: file.target, to, diff })
    }

    /// Finds a background job by any unique start of its ID, or by being the only one.
    pub fn job(&self, id: &str) -> Result<JobTarget, ToolError> {
        let executor = &self.context.executor;
        Ok(JobTarget { job: executor.jobs.find_or_only(id)?, shell: executor.backend.shell()? })
    }
}
