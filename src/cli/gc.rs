//! `swarm gc`

use super::prelude::*;
use crate::maintenance::collect_garbage;

/// Free the blobs, layers and views that no stored run needs, and the layers of runs that have ended
#[derive(Args)]
pub struct Gc {
    /// Only say how much would be freed
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(args: Gc, context: &Context) -> Result<u8> {
    let freed = collect_garbage(&context.host.store, args.dry_run)?;
    let (verb, size) = (if args.dry_run { "would free" } else { "freed" }, freed.bytes as f64 / f64::from(1 << 20));
    context.succeed(&freed, || {
        format!("{verb} {} and {}: {size:.1} MiB\n", count(freed.blobs, "blob"), count(freed.folders, "folder"))
    })
}
