//! Child agents: the same loop, with a fresh conversation.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Agent, Shared};
use crate::tools::{Delegate, Executor};

impl Delegate for Shared {
    fn run(
        &self,
        task: String,
        tools: Arc<Executor>,
        cancel: CancellationToken,
    ) -> BoxFuture<'static, Result<String, String>> {
        let mut agent = Agent::new(tools, self.clone(), watch::Sender::default());
        Box::pin(async move {
            agent.add_user_message(&task, Vec::new());
            agent.turn(&cancel).await.map_err(|error| error.to_string())
        })
    }
}
