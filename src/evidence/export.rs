//! A run's evidence as plain files.

use std::{io::Write, path::Path};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Dossier, effects::outcome};
use crate::{
    model::{Answer, Gate, Request, Review, show_task},
    store::EffectDetail,
};

/// Writes `documents` and a folder for each effect into `dir`. Returns the number of effects.
pub fn export(dossier: &Dossier, documents: &[(&str, String)], dir: &Path) -> Result<usize> {
    let taken = dir.symlink_metadata().is_ok() && !dir.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    let name = dir.display();
    ensure!(!taken, "`{name}` is there already, and an export overwrites nothing; name a new or empty folder");
    fs_err::create_dir_all(dir)?;
    for (name, text) in documents {
        fs_err::File::create_new(dir.join(name))?.write_all(text.as_bytes())?;
    }
    let width = dossier.effects.last().map_or(0, |last| last.id.to_string().len());
    for effect in &dossier.effects {
        let folder = dir.join(format!("effects/{:0width$}-{}", effect.id, effect.kind));
        fs_err::create_dir_all(&folder)?;
        let files = [
            ("command.txt", command(dossier, effect)?),
            ("stdout.txt", dossier.store.printed(effect, 0)?),
            ("stderr.txt", dossier.store.printed(effect, 1)?),
            ("status.json", format!("{:#}\n", status(effect)).into_bytes()),
        ];
        for (name, bytes) in files {
            fs_err::write(folder.join(name), dossier.secrets.redact(&bytes))?;
        }
    }
    Ok(dossier.effects.len())
}

fn status(effect: &EffectDetail) -> Value {
    let receipt = effect.receipt.as_ref();
    let code =
        receipt.and_then(|receipt| if let Answer::Command { code, .. } = receipt.answer { Some(code) } else { None });
    let mut status = json!(effect);
    (status["task"], status["outcome"], status["code"]) =
        (show_task(&effect.task).into(), outcome(effect).into(), code.into());
    status
}

/// A command line, a prompt, or what else was asked for.
fn command(dossier: &Dossier, effect: &EffectDetail) -> Result<Vec<u8>> {
    let mut text = match effect.read_request() {
        // Quoting could change a secret's spelling, so each word is masked before that.
        Ok(Request::Exec(exec) | Request::Gate { definition: Gate::Check(exec, _), .. }) => {
            shell_words::join(exec.argv.iter().map(|word| dossier.mask(&word.0))).into_bytes()
        }
        Ok(Request::Agent(agent)) => dossier.store.get(agent.prompt.hash)?,
        Ok(Request::Review(Review { criteria, .. }) | Request::Gate { definition: Gate::Review(criteria, _), .. }) => {
            criteria.into_bytes()
        }
        _ => format!("{} {}", effect.kind, effect.label).into_bytes(),
    };
    text.push(b'\n');
    Ok(text)
}
