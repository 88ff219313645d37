//! Commands that read other tools' specs.
