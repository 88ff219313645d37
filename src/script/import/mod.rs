//! Translates other tools' specs into Lua.

use std::path::Path;

use anyhow::Result;

/// The Lua that a file stands for.
pub fn as_lua(_path: &Path, text: Vec<u8>) -> Result<Vec<u8>> {
    Ok(text)
}
