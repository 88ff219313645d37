//! `swarm import`

use std::io::Write;

use super::prelude::*;

/// Turn a job spec (YAML) or a phased workflow (JSON) into Lua
#[derive(Args)]
pub struct Import {
    /// The spec
    file: PathBuf,
    /// Write the Lua to a new file, instead of printing it
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) fn run(args: Import, context: &Context) -> Result<u8> {
    let lua = authoring::import::import(&args.file)?;
    if let Some(file) = &args.output {
        file.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::File::create_new(file)?.write_all(lua.as_bytes())?;
    }
    let written = args.output.map(|file| file.display().to_string());
    // The Lua holds no control character but line breaks and tabs.
    let text = written.as_ref().map_or_else(|| lua.clone(), |file| format!("wrote {}\n", report::one_line(file)));
    context.succeed(&json!({ "lua": lua, "file": written }), || text)
}
