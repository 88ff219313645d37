//! Tests through the real binary, and in `rules` of the library. `SWARM_TEST_VIEWS=copy` runs them on copy views.
//!
//! A test never returns early on a machine that cannot run it. It is marked `#[ignore = "needs ..."]`, and a word in
//! its path, such as `overlay_only` or `root_only`, gives it to a round of `.ci/tests`.

mod checking;
mod children;
mod clis;
mod endurance;
mod evidence;
mod house;
mod importing;
mod library;
mod manual;
mod projects;
mod resume;
mod routing;
mod rules;
mod scripts;
mod serving;
mod session;
mod sharing;
mod support;
mod testing;
mod upkeep;
mod views;
