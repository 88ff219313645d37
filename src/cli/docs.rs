//! `swarm docs`

use super::prelude::*;
use crate::lua::docs;

/// Print the Lua API, one call's entry, or a page of the manual
#[derive(Args)]
#[command(after_help = "Examples:\n  swarm docs\n  swarm docs fs.read\n  swarm docs resume")]
pub struct Docs {
    /// A call, a type, a `std.` module or a page; without it, the whole API
    topic: Option<String>,
}

impl Docs {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let text = docs(self.topic.as_deref())?;
        context.succeed(&json!({ "topic": self.topic, "text": text }), || text.clone())
    }
}
