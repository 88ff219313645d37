//! Resume, authority and the people that a run waits for.

mod approvals;
mod bot;
mod checkout;
mod completion;
mod exited;
mod external;
mod failures;
mod generated;
mod grants;
mod keys;
mod later;
mod limits;
mod moved;
mod people;
mod replaced;
mod secrets;
mod stopping;
mod store;
mod undeclared;
