//! What a tool is.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::error::ToolError;
use super::executor::{Approved, Effect, Preview};
use super::result::Done;
use crate::shell::Shell;

/// A tool is the arguments of one call to it. The doc comments of its fields describe those to the model.
pub trait Tool: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const IS_FOR_CHILDREN: bool = true;
    /// Whether its effect may have an `Overlap`. If so, `prepare` is also called beforehand, and must ask nothing.
    const MAY_OVERLAP: bool = false;
    type Effect: Effect;

    fn description(shell: &Shell) -> String;

    /// Checks the arguments and says what the call would do. `preview` gives no way to do it.
    fn prepare(&self, preview: &mut Preview) -> impl Future<Output = Result<Self::Effect, ToolError>> + Send;

    fn run(self, effect: Approved<Self::Effect>) -> impl Future<Output = Result<Done, ToolError>> + Send;
}
