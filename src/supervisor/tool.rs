//! Runs a program for the host itself.
