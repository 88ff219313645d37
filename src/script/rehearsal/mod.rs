//! Runs a script on made-up results.
