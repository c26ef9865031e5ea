//! Keeps track of the daemons that finished commands have left, so that they can be named and stopped.

use parking_lot::Mutex;

use crate::process::{Daemon, GRACE, Tree};

/// Shared by an agent and its children, since a daemon outlives them all.
#[derive(Default)]
pub struct Daemons {
    /// Each with the ID of its job.
    trees: Mutex<Vec<(String, Tree)>>,
    /// Those on the far side of a relay, which can be named but not watched.
    far: Mutex<Vec<Daemon>>,
}

impl Daemons {
    /// Takes over the tree of a command that has ended, if it has daemons, and returns those.
    pub(super) async fn adopt(&self, job: &str, mut tree: Tree) -> Vec<Daemon> {
        let daemons = tree.release_daemons().await;
        if !daemons.is_empty() {
            // Forgets those that have ended, so that the list does not grow for ever.
            self.running().await;
            self.trees.lock().push((job.to_owned(), tree));
        }
        daemons
    }

    pub(super) fn note_far(&self, daemons: Vec<Daemon>) {
        self.far.lock().extend(daemons);
    }

    /// Stops the daemons of one job. Returns false if it has none.
    pub(super) async fn stop(&self, job: &str) -> bool {
        let found = self.trees.lock().extract_if(.., |(id, _)| id == job).next();
        let Some((_, mut tree)) = found else { return false };
        tree.stop(GRACE).await;
        true
    }

    pub async fn running(&self) -> Vec<Daemon> {
        let trees = std::mem::take(&mut *self.trees.lock());
        let mut running = self.far.lock().clone();
        for (job, mut tree) in trees {
            let daemons = tree.release_daemons().await;
            if !daemons.is_empty() {
                self.trees.lock().push((job, tree));
            }
            running.extend(daemons);
        }
        running
    }
}
