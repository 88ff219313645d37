//! `swarm lib`

use super::{
    foreground::{agrees, is_attended},
    prelude::*,
};
use crate::{
    authoring::libraries::{self, Authority, Installed},
    model::Kind,
};

/// Use other projects' workflows and modules, pinned in swarm.lock
#[derive(Args)]
pub struct Lib {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Fetch a library and pin it
    Add {
        /// What this project calls it
        name: String,
        /// A git repository, or a folder relative to the workspace
        url: String,
        /// A branch, a tag or a commit; by default, the repository's HEAD
        #[arg(long)]
        rev: Option<String>,
    },
    /// Pin what a library, or every library, holds now
    Update {
        name: Option<String>,
        /// Follow this branch, tag or commit from now on
        #[arg(long, requires = "name")]
        rev: Option<String>,
        /// Accept a change in what its workflows may do
        #[arg(long)]
        yes: bool,
    },
    /// Stop using a library
    Remove { name: String },
    /// Show the libraries, their pins and their authority
    List,
    /// Fetch exactly what swarm.lock pins, and pin what is new in swarm.toml
    Sync {
        /// Accept a change in what a library's workflows may do
        #[arg(long)]
        yes: bool,
    },
}

fn agree(change: &str, yes: bool, json: bool) -> Result<()> {
    ensure!(yes || is_attended(json), Kind::DENIED.because(format!("{change}\nadd `--yes` to accept that")));
    report::say(&format!("{}\n", report::inert(change)));
    ensure!(yes || agrees("Accept that?")?, Kind::DENIED.because("nothing was changed"));
    Ok(())
}

fn paragraph(library: &Installed) -> String {
    let mut rows = vec![("url", library.url.clone())];
    rows.extend(library.rev.clone().map(|rev| ("rev", rev)));
    rows.extend(library.commit.clone().map(|commit| ("commit", commit)));
    rows.extend(library.hash.map(|hash| ("hash", hash.short())));
    rows.extend(library.allow.iter().flat_map(Authority::fields));
    rows.extend((!library.workflows.is_empty()).then(|| ("workflows", library.workflows.join(", "))));
    rows.extend(library.problem.clone().map(|problem| ("problem", problem)));
    let rows: String =
        rows.iter().map(|(field, value)| format!("  {field:<10}{}\n", report::one_line(value))).collect();
    format!("{}\n{rows}", library.name)
}

pub(super) fn run(args: Lib, context: &Context) -> Result<u8> {
    let root = &context.workspace()?;
    let (settings, json) = (&context.host.settings, context.json);
    match args.action {
        Action::Add { name, url, rev } => libraries::add(settings, root, &name, &url, rev.as_deref())?,
        Action::Update { name, rev, yes } => {
            libraries::update(settings, root, name.as_deref(), rev.as_deref(), &|change| agree(change, yes, json))?
        }
        Action::Remove { name } => libraries::remove(root, &name)?,
        Action::Sync { yes } => libraries::sync(settings, root, &|change| agree(change, yes, json))?,
        Action::List => {}
    }
    let all = libraries::list(root)?;
    context.succeed(&json!({ "libraries": all }), || match all.is_empty() {
        true => "This project uses no libraries; `swarm lib add NAME URL` adds one.\n".into(),
        false => all.iter().map(paragraph).collect(),
    })
}
