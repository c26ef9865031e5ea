//! Keeps track of the daemons that finished commands have left, so that they can be named and stopped.

use futures::future::join_all;
use parking_lot::Mutex;

use crate::process::{Daemon, GRACE, Tree};

/// Shared by an agent and its children, since a daemon outlives them all.
#[derive(Default)]
pub struct Daemons {
    /// Locked for as long as the trees are being looked at, so that a cancel meanwhile still finds its own.
    trees: tokio::sync::Mutex<Vec<Kept>>,
    /// Those on the far side of a relay, which can be named but not watched.
    far: Mutex<Vec<Daemon>>,
}

struct Kept {
    job: String,
    tree: Tree,
    is_enclosed: bool,
}

impl Daemons {
    /// Takes over the tree of a command that has ended, if it has daemons, and returns those.
    pub(super) async fn adopt(&self, job: &str, mut tree: Tree) -> Vec<Daemon> {
        let daemons = tree.release_daemons().await;
        if !daemons.is_empty() {
            // Forgets those that have ended, so that the list does not grow for ever.
            self.running().await;
            self.trees.lock().await.push(Kept {
                job: job.to_owned(),
                tree,
                is_enclosed: daemons[0].is_enclosed,
            });
        }
        daemons
    }

    pub(super) fn note_far(&self, daemons: Vec<Daemon>) {
        self.far.lock().extend(daemons);
    }

    /// Stops the daemons of one job. Returns false if it has none.
    pub(super) async fn stop(&self, job: &str) -> bool {
        let found = self.trees.lock().await.extract_if(.., |kept| kept.job == job).next();
        let Some(Kept { mut tree, .. }) = found else { return false };
        tree.stop(GRACE).await;
        true
    }

    /// Stops those in the sandbox, which must not outlive peri.
    pub(super) async fn stop_enclosed(&self) {
        let trees: Vec<_> = self.trees.lock().await.extract_if(.., |kept| kept.is_enclosed).collect();
        join_all(trees.into_iter().map(|mut kept| async move { kept.tree.stop(GRACE).await })).await;
    }

    pub async fn running(&self) -> Vec<Daemon> {
        let mut trees = self.trees.lock().await;
        let mut running = self.far.lock().clone();
        let mut index = 0;
        while let Some(kept) = trees.get_mut(index) {
            let daemons = kept.tree.release_daemons().await;
            if daemons.is_empty() {
                trees.remove(index);
            } else {
                index += 1;
            }
            running.extend(daemons);
        }
        running
    }
}
