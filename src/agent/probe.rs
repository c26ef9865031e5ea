//! Tries the model with the real prompt and tools, for `peri doctor`. Nothing is run or saved.

use super::{Agent, TurnError};
use crate::model::{Message, Reply, Request};

impl Agent {
    /// Asks for a command to be run, and returns the model's reply.
    pub async fn probe(&mut self) -> Result<Reply, TurnError> {
        self.probe_with(Vec::new()).await
    }

    /// Answers the calls in a reply from `probe` with made-up results, to see whether the provider accepts them.
    pub async fn probe_results(&mut self, reply: Reply) -> Result<Reply, TurnError> {
        let results: Vec<_> = (reply.calls())
            .map(|call| Message::Result {
                call: call.id.clone(),
                text: "hello".into(),
                error: false,
                shown: None,
                images: Vec::new(),
            })
            .collect();
        self.probe_with([vec![Message::Reply(reply)], results].concat()).await
    }

    async fn probe_with(&mut self, mut messages: Vec<Message>) -> Result<Reply, TurnError> {
        messages.insert(0, Message::user("run: echo hello"));
        let model = self.shared.models.current().await?;
        let prefix = self.prefix().await?;
        let request = Request {
            system: &prefix.system,
            tools: &prefix.tools,
            messages: &messages,
            tokens: prefix.tokens(),
            cache_key: Some(self.conversation.id()),
            encoded: None,
        };
        Ok(model.reply(&request, &mut |_| {}).await?)
    }
}
