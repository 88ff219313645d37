//! `swarm apply`

use super::prelude::*;

/// Land the change of a run that was started with `--stage`
#[derive(Args)]
pub struct Apply {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
}

pub(super) fn run(args: Apply, context: &Context) -> Result<u8> {
    let run = context.placed(context.find_work(&args.run)?)?;
    let (changed, verified) = engine::apply_staged(&context.host, &run)?;
    context.succeed(&json!({ "run": run.id, "changed": changed, "verified": verified }), || {
        let verdict = match run.status {
            _ if verified => "the checkout is now the revision that the gates passed on".into(),
            Status::Verified => {
                "the checkout has changed in other ways since the gates passed, so it is not verified".into()
            }
            status => format!("the run is {}, so the checkout is not verified", status.name()),
        };
        format!("{}{verdict}\n", report::path_lines("changed", &changed))
    })
}
