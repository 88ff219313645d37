//! The user's checkout: snapshots of it, merging changes, landing them, and git.

mod checkout;
mod contents;
mod files;
mod git;
mod hashes;
mod ignore;
mod landing;
mod lines;
mod merge;
mod patch;
mod project;
mod secrets;
mod snapshot;
mod stamp;
mod tree;
mod walk;

pub use checkout::{Class, Limits, Workspace};
pub use contents::{copy_file, revive, store_file};
pub use files::{Temporary, entries, entry_at, materialise, open_item, remove_tree, unlock};
pub use git::{Repository, git};
pub use ignore::{CACHE_TAG, Rules, is_by_product, is_known_cache};
pub use landing::{Interrupted, Kernel, Landed, Lander};
pub use merge::{LARGEST_MERGED, Survival, conflict, contains, fit, follow, is_same_change, rebase, survival};
pub use patch::{from_repository_top, patch};
pub use project::{Declared, MANIFEST, detect, project_folders, read_project, receipts, usual_line};
pub use secrets::{FoundSecrets, env_files_near, find_secrets, is_env_file, read_env_file, secret_at};
pub use snapshot::{File, Folder, Kept, Node, Snapshot};
pub use stamp::{Stamp, clock};
pub use tree::{Item, Tree};
pub use walk::{Detail, latest_snapshot, snapshot, snapshot_of};
