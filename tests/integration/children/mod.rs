//! Child scripts, added gates, steering and cancelling.

mod expansion;
mod steering;
