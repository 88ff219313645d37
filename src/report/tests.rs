//! Results of workflow tests.
