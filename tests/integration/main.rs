//! Tests through the real binary. `SWARM_TEST_VIEWS=copy` runs them on copy views.

mod clis;
mod library;
mod resume;
mod routing;
mod scripts;
mod support;
mod views;
