//! Commands that follow runs and look after the store.
