//! `swarm session`

use super::prelude::*;
use crate::{agent::describe_set_aside, authoring::Message, lua::load_connectors, sessions};

/// Bring a conversation in from an agent CLI, go on with it on any vendor, and hand it back
#[derive(Args)]
pub struct Session {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the conversations that were imported or continued
    List,
    /// Take a conversation that you had in a CLI
    Import {
        /// Its history file, or with `--from`, the CLI's own id for it
        source: PathBuf,
        /// The pool whose CLI has it
        #[arg(long, value_name = "POOL")]
        from: Option<String>,
    },
    /// Show a conversation as one timeline
    Show {
        /// An id, a unique prefix of one, or the `session` of an agent's result
        id: String,
    },
    /// Send a message in a conversation, on any pool
    Continue {
        /// An id, a unique prefix of one, or the `session` of an agent's result
        id: String,
        /// The message
        text: String,
        /// Use this pool; repeat it for fallbacks, in order
        #[arg(long)]
        pool: Vec<String>,
        /// Let the agent change these paths
        #[arg(long, value_name = "GLOB")]
        write: Vec<String>,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Write a conversation into a CLI's own catalog, and print the command that opens it
    Export {
        /// An id, a unique prefix of one, or the `session` of an agent's result
        id: String,
        /// The pool whose CLI is to have it
        #[arg(long, value_name = "POOL")]
        to: String,
    },
}

pub(super) fn run(args: Session, context: &Context) -> Result<u8> {
    let (store, settings) = (&context.host.store, &context.host.settings);
    match args.action {
        Action::List => {
            let all = sessions::conversations(store, "")?;
            context.output(&all, || report::sessions::list(&all));
        }
        Action::Import { source, from } => {
            let router = context.router()?;
            let imported = match from {
                Some(pool) => sessions::import_from(store, &router, &pool, &source.to_string_lossy())?,
                None => sessions::import_file(store, &router, &load_connectors(&settings.dirs)?, &source)?,
            };
            describe_set_aside(&imported.set_aside).into_iter().for_each(|note| context.host.note(note));
            let (events, title) = (count(imported.events, "event"), report::one_line(&imported.title));
            context.output(&imported, || format!("{}  {events}  {title}\n", imported.id));
        }
        Action::Show { id } => {
            report::sessions::timeline(store, &sessions::find_conversation(store, &id)?, context.json)?
        }
        Action::Continue { id, text, pool: pools, write, flags } => {
            let (conversation, workspace) =
                (sessions::find_conversation(store, &id)?, context.common.workspace.clone());
            let message = Message { text, pools, write, workspace, ..Message::default() };
            let code = Foreground::take()?.run(context, &flags, |host, grants| {
                authoring::send(host, &conversation, Message { grants, ..message.clone() })
            })?;
            if !context.json {
                report::say(&format!("timeline swarm session show {}\n", conversation.id));
            }
            return Ok(code);
        }
        Action::Export { id, to } => {
            let (conversation, workspace) = (sessions::find_conversation(store, &id)?, context.workspace()?);
            let exported = sessions::export(store, &context.router()?, &conversation, &to, &workspace)?;
            if let lost @ 1.. = exported.history.left_out + exported.history.dropped + exported.history.clipped {
                let lost = count(lost, "event");
                context.host.note(format!("{lost} had to be left out or shortened; `--json` has the counts"));
            }
            context.output(&exported, || format!("{}\n", report::one_line(&exported.command)));
        }
    }
    Ok(0)
}
