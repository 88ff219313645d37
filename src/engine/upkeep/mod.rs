//! Deleting runs, and freeing what nothing needs.
