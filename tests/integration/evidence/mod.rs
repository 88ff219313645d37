//! Commands that show what a run proved.
