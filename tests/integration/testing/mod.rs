//! Commands that test workflows.
