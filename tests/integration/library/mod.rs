//! The standard library and the workflows that are shipped.
