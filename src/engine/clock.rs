//! The time that a script sees.

#[derive(Clone, Debug, Default)]
pub struct Clock {}
