//! Starts a process that outlives this one.
