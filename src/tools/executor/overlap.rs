//! Says which calls may run side by side: those that only read without a question, and child agents.

use std::sync::Arc;

use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::{Context, Effect, Executor, Preview};
use crate::jobs::Origin;
use crate::protocol::Action;
use crate::tools::arguments;
use crate::tools::builtin::TOOLS;
use crate::tools::tool::Tool;

/// Each may hold a large file, or start several processes.
const MOST_AT_ONCE: usize = 8;

/// How an effect bears on the calls around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    Never,
    /// If approval finds that it only reads.
    IfItReads,
    ChildAgent,
}

pub(super) async fn overlap_of<T: Tool>(
    arguments: &Map<String, Value>,
    context: &mut Context,
) -> Option<Overlap> {
    let tool = arguments::parse::<T>(arguments).ok().filter(|_| T::MAY_OVERLAP)?;
    let effect = tool.prepare(&mut Preview::new(context)).await.ok()?;
    if let (Overlap::IfItReads, Some(subject)) = (effect.overlap(), effect.subject()) {
        let verdict = context.judge(subject, context.executor.has_sandbox().await).await.ok()?;
        return (verdict.only_reads && verdict.is_allowed()).then_some(Overlap::IfItReads);
    }
    Some(effect.overlap())
}

impl Executor {
    /// How many of `calls`, from the first, to run at the same time. That is at least one.
    pub async fn batch_size(
        self: &Arc<Self>,
        calls: &[(&str, Option<&Map<String, Value>>)],
        cancel: &CancellationToken,
    ) -> usize {
        if calls.len() < 2 {
            return 1;
        }
        let mut free_slots = (self.services.settings.get().max_child_agents + 1)
            .saturating_sub(Arc::strong_count(&self.child_slots));
        let mut size = 0;
        for &(name, arguments) in calls.iter().take(MOST_AT_ONCE) {
            match self.overlap(name, arguments, cancel).await {
                Some(Overlap::IfItReads) => {}
                Some(Overlap::ChildAgent) if free_slots > 0 => free_slots -= 1,
                _ => break,
            }
            size += 1;
        }
        size.max(1)
    }

    async fn overlap(
        self: &Arc<Self>,
        name: &str,
        arguments: Option<&Map<String, Value>>,
        cancel: &CancellationToken,
    ) -> Option<Overlap> {
        let tool = TOOLS.iter().find(|tool| tool.name == name)?;
        let mut context = self.context(
            self.next_call_id(),
            Action::Tool { name: name.into(), detail: String::new() },
            Origin::Model,
            0,
            cancel,
        );
        context.is_in_batch = true;
        (tool.overlap)(arguments?, &mut context).await
    }
}
