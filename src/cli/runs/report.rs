//! `swarm runs report`

use crate::{
    cli::prelude::*,
    report::evidence::{is_page, markdown, page},
};

/// Say what a run changed and proved, and whether that still holds
#[derive(Args)]
pub struct Report {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Write one self-contained page, with a timeline, diffs and the script, in place of Markdown
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(super) fn run(args: Report, context: &Context) -> Result<u8> {
    let evidence = context.dossier(&context.find_work(&args.run)?)?.evidence()?;
    let Some(file) = args.html else { return context.succeed(&evidence, || markdown(&evidence)) };
    // An earlier page may be replaced, and so may an empty file such as `mktemp` makes.
    let (name, is_filled) = (file.to_string_lossy(), file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0));
    ensure!(
        !is_filled || is_page(fs_err::File::open(&file)?)?,
        "`{name}` is there already, and is not the page of a report; name another file"
    );
    fs_err::write(&file, page(&evidence)?)?;
    let document = json!({ "run": evidence.run, "html": name });
    context.succeed(&document, || format!("wrote {}\n", report::one_line(&name)))
}
