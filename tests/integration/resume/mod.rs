//! Resume, authority and the people that a run waits for.
