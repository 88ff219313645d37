//! `swarm docs`

use super::prelude::*;
use crate::lua::docs;

/// Print the Lua API, one call's entry, or a page of the manual
#[derive(Args)]
pub struct Docs {
    /// A call, a type, a `std.` module or a page; without it, the whole API
    topic: Option<String>,
}

pub(super) fn run(args: Docs, context: &Context) -> Result<u8> {
    let text = docs(args.topic.as_deref())?;
    context.succeed(&json!({ "topic": args.topic, "text": text }), || text.clone())
}
