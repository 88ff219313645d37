//! Views, supervision, changes and landing.
