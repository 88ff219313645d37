//! Agent calls: a pool, the turns on it, and what is carried from one attempt to the next.

mod call;
mod carry;
mod progress;
mod routing;
mod turn;

pub use call::{Consultation, Finish, consult, run};
pub use carry::session_named;
pub use routing::{demand, route};
