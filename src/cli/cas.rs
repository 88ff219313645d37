//! `swarm cas`

use std::io::{self, ErrorKind, IsTerminal, Write};

use super::prelude::*;
use crate::{
    model::{Bytes, Hash},
    workspace::patch,
};

/// Read the content-addressed store
#[derive(Args)]
pub struct Cas {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a blob: byte for byte, unless stdout is a terminal
    Get {
        /// 64 hexadecimal digits
        #[arg(value_name = "REF")]
        hash: Hash,
    },
    /// Print a change that was kept, as a patch for `patch -p1`
    Diff {
        /// 64 hexadecimal digits
        #[arg(value_name = "REF")]
        hash: Hash,
    },
}

pub(super) fn run(args: Cas, context: &Context) -> Result<u8> {
    match args.command {
        Command::Get { hash } => get(hash, context),
        Command::Diff { hash } => diff(hash, context),
    }
}

fn diff(hash: Hash, context: &Context) -> Result<u8> {
    let (store, mut text) = (&context.host.store, Vec::new());
    patch(&store.get_change(hash)?, store, &mut text)?;
    if context.json {
        report::print_json(&json!({ "ref": hash, "diff": Bytes(text) }))
    } else {
        report::print(&text)
    }
    Ok(0)
}

fn get(hash: Hash, context: &Context) -> Result<u8> {
    let store = &context.host.store;
    if context.json {
        report::print_json(&json!({ "ref": hash, "data": Bytes(store.get(hash)?) }));
    } else if io::stdout().is_terminal() {
        report::print(&store.get(hash)?);
    } else {
        // Checked first, so that no byte of a damaged blob gets out.
        store.copy_blob(hash, &mut io::sink())?;
        let closed = |error: &anyhow::Error| {
            error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        };
        let mut stdout = report::Patient(io::stdout());
        let copied = store.copy_blob(hash, &mut stdout).and_then(|()| Ok(stdout.flush()?));
        copied.or_else(|error| if closed(&error) { Ok(()) } else { Err(error) })?;
    }
    Ok(0)
}
