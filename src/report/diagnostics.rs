//! A script's problems, with their source.
