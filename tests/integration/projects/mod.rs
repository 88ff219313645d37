//! Projects as people set them up.

mod real_tools;
