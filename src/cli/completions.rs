//! `swarm completions`

use super::{definition, prelude::*};

/// Print a script that completes swarm's commands in a shell
#[derive(Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

pub(super) fn run(args: Completions, common: &Common) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition(), "swarm", &mut script);
    let text = String::from_utf8(script)?;
    common.succeed(&json!({ "text": text }), || text.clone())
}
