//! `swarm setup`

use std::io::IsTerminal;

use super::prelude::*;
use crate::{
    config::{self, Config, Saving, Settings, save},
    lua::load_connectors,
    router::Router,
    store::Store,
};

/// Find agent CLIs, choose pools, and write or repair the config
#[derive(Args)]
pub struct Setup {
    /// Take every CLI that is found, without asking
    #[arg(long)]
    yes: bool,
}

pub(super) fn run(args: Setup, common: &Common) -> Result<u8> {
    let mut settings = Settings::without_config()?;
    settings.check_depth()?;
    ensure!(
        args.yes || std::io::stdin().is_terminal(),
        "there is no terminal to ask on; add `--yes` to take every CLI that is found"
    );
    let (file, store, connectors) =
        (settings.dirs.config_file(), Store::open(&settings.dirs.state)?, load_connectors(&settings.dirs)?);
    let old = if file.exists() { fs_err::read(&file)? } else { Vec::new() };
    let (mended, repairs) = config::repair(&String::from_utf8_lossy(&old), |name| connectors.contains_key(name))
        .with_context(|| format!("cannot repair `{}`", file.display()))?;
    let configured: Config = toml::from_str(&mended)?;

    let found = Router::new(&connectors, &settings, &store)?.statuses_blocking(true)?;
    let mut added = Vec::new();
    for pool in &found {
        let mut listed = configured.pools.iter();
        let known = listed.any(|(name, known)| *name == pool.name || known.connector.as_ref() == Some(&pool.name));
        if !known && agrees(args.yes, &format!("{}Use it?", report::pools(std::slice::from_ref(pool))))? {
            added.push(pool.name.as_str());
        }
    }
    // With no pool named, every CLI on PATH would be one.
    ensure!(
        found.is_empty() || !added.is_empty() || !configured.pools.is_empty(),
        "no pool was chosen, so nothing was written"
    );
    let text = config::with_pools(&mended, &added);
    settings.config = toml::from_str(&text)?;
    let question = format!("{}\nTurn those lines into comments?", report::inert(&repairs.join("\n")));
    ensure!(repairs.is_empty() || agrees(args.yes, &question)?, "nothing was written");
    if !added.is_empty() || !repairs.is_empty() || old.is_empty() || str::from_utf8(&old).is_err() {
        save(&file, text.as_bytes(), Saving::Settings)?;
    }
    let pools = Router::new(&connectors, &settings, &store)?.statuses_blocking(false)?;
    let programs: Vec<_> = connectors.values().map(|connector| connector.facts().command[0].as_str()).collect();
    let next = match pools.is_empty() {
        true => format!("next     install one of {}, sign in, and run this again\n", programs.join(", ")),
        false => String::new(),
    };
    let (file, disabled) = (file.to_string_lossy(), report::path_lines("disabled", &repairs));
    common.succeed(&json!({ "config": file, "added": added, "repaired": repairs, "pools": pools }), || {
        format!("{disabled}{}config   {file}\n{}", report::pools(&pools), report::inert(&next))
    })
}

fn agrees(yes: bool, question: &str) -> Result<bool> {
    let mut reply = String::new();
    if !yes {
        report::say(&format!("{question} [Y/n] "));
        ensure!(std::io::stdin().read_line(&mut reply)? > 0, "nothing was written");
    }
    Ok(!reply.trim().to_lowercase().starts_with('n'))
}
