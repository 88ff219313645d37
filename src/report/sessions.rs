//! Conversations, for people and for programs. A timeline is written as it is read, since it may be very long.

use anyhow::Result;
use console::style;
use serde_json::json;

use super::{inert, one_line, print_styled};
use crate::{
    agent::{Said, Session},
    model::{count, excerpt},
    sessions::{Conversation, Delivery},
    store::Store,
};

pub fn list(conversations: &[Conversation]) -> String {
    let line = |it: &Conversation| format!("{}  {:>12}  {}\n", it.id, count(it.length, "event"), one_line(&it.title));
    match conversations {
        [] => "no sessions yet; take one in with `swarm session import`\n".into(),
        all => all.iter().map(line).collect(),
    }
}

pub fn timeline(store: &Store, conversation: &Conversation, json: bool) -> Result<()> {
    let session = Session::load(store, conversation.head)?;
    let (mut held, mut first, mut last_pool) = (String::new(), true, None);
    let mut write = |text: String| {
        held += &text;
        if held.len() > 8 << 10 {
            print_styled(&std::mem::take(&mut held));
        }
    };
    write(match json {
        true => format!("{},\"events\":[", json!(conversation).to_string().strip_suffix('}').unwrap_or_default()),
        false => format!("{} {}\n", style(&conversation.id).bold(), one_line(&conversation.title)),
    });
    session.replay(store, |pool, event| {
        if json {
            let mut record = json!(event);
            record["pool"] = pool.into();
            return write(format!("{}{record}", if std::mem::take(&mut first) { "" } else { "," }));
        }
        let origin = pool.unwrap_or("imported").to_owned();
        if last_pool.replace(origin.clone()).is_none_or(|last| last != origin) {
            write(format!("{}\n", style(format!("== {}", one_line(&origin))).cyan()));
        }
        let text = match event {
            Said::User { .. } | Said::Assistant { .. } => inert(event.text().trim()).replace('\n', "\n              "),
            _ => one_line(&excerpt(&event.text(), 200)),
        };
        write(format!("{:>12}  {text}\n", style(event.speaker()).dim()));
    })?;
    let unsent = conversation.messages.iter().filter(|message| message.delivery != Delivery::Sent).map(|message| {
        let state = if message.delivery == Delivery::Failed { "failed" } else { "pending" };
        let retry = message.run.as_ref().map(|run| format!("              swarm resume {run}\n"));
        format!("{:>12}  {}\n{}", style(state).yellow(), one_line(&message.text), retry.unwrap_or_default())
    });
    write(if json { "]}\n".into() } else { unsent.collect() });
    print_styled(&held);
    Ok(())
}
