//! Tests through the real binary. `SWARM_TEST_VIEWS=copy` runs them on copy views.

mod checking;
mod children;
mod clis;
mod endurance;
mod evidence;
mod house;
mod importing;
mod library;
mod manual;
mod resume;
mod routing;
mod scripts;
mod serving;
mod session;
mod sharing;
mod support;
mod testing;
mod upkeep;
mod views;
