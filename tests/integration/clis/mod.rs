//! The real agent CLIs, against a mock model.
