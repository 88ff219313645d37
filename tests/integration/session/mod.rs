//! Commands that move conversations between vendors.
