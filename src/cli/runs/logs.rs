//! `swarm runs logs`

use crate::{
    cli::prelude::*,
    report::{LogReader, Piece},
};

/// Print what an effect's command or agent wrote to stdout and stderr
#[derive(Args)]
pub struct Logs {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// An effect's id
    effect: EffectId,
    /// Go on until the effect ends
    #[arg(long, short)]
    follow: bool,
}

pub(super) fn run(args: Logs, context: &Context) -> Result<u8> {
    let (run, json) = (context.find_run(&args.run)?.id, context.json);
    let mut reader = LogReader::new(&context.host.store, &run, args.effect);
    let show = |piece: Piece| match piece.stream {
        _ if json => report::print_json(&piece),
        "stdout" => report::print(report::inert(&piece.text).as_bytes()),
        _ => report::say(&report::inert(&piece.text)),
    };
    if args.follow {
        reader.follow(show)?;
    } else if json {
        let mut document = json!({ "run": run, "effect": args.effect, "stdout": "", "stderr": "" });
        reader.read(usize::MAX)?.into_iter().for_each(|piece| document[piece.stream] = piece.text.into());
        report::print_json(&document);
    } else {
        reader.read(usize::MAX)?.into_iter().for_each(show);
    }
    Ok(0)
}
