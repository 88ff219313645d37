//! What a run's receipts prove.
