//! Child agents: the same loop, with a fresh conversation.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Agent;
use crate::model::Models;
use crate::protocol::Usage;
use crate::tools::{Delegate, Toolbox};

pub struct Children {
    pub models: Arc<Models>,
    pub usage: watch::Sender<Usage>,
}

impl Delegate for Children {
    fn run(
        &self,
        task: String,
        tools: Arc<Toolbox>,
        cancel: CancellationToken,
    ) -> BoxFuture<'static, Result<String, String>> {
        let mut agent = Agent::new(tools, self.models.clone(), self.usage.clone(), watch::Sender::default());
        Box::pin(async move {
            agent.hear(&task);
            agent.turn(&cancel).await.map_err(|error| agent.tools.services.secrets.mask(error.to_string()))
        })
    }
}
