//! A run's report.
