//! Commands that look at a script without running it.
