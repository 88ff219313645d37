//! Drafts and libraries.
