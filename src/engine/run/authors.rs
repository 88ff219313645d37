//! Who wrote what in a run, so that a reviewer can be someone else.

use std::collections::{BTreeSet, HashMap};

use crate::{
    model::{Answer, Hash, Receipt, RelPath},
    store::Store,
};

/// The model families behind each answer and each changed path of a run.
#[derive(Default)]
pub struct Authors {
    of_blob: HashMap<Hash, BTreeSet<String>>,
    of_path: HashMap<RelPath, BTreeSet<String>>,
    all: BTreeSet<String>,
}

impl Authors {
    pub fn record(&mut self, receipt: &Receipt) {
        let Answer::Agent(agent) = &receipt.answer else { return };
        let families: Vec<_> = agent.authors().into_iter().map(|author| author.family).collect();
        for blob in [Some(agent.text), agent.value, receipt.change, receipt.kept].into_iter().flatten() {
            self.of_blob.entry(blob).or_default().extend(families.clone());
        }
        for path in &receipt.changed {
            self.of_path.entry(path.clone()).or_default().extend(families.clone());
        }
        self.all.extend(families);
    }

    /// What a script has put together, or has copied into a file, may come from any agent of the run.
    pub fn of(&self, subject: Hash, store: &Store) -> BTreeSet<String> {
        let by_paths = || {
            let paths = store.get_change(subject).ok()?.paths();
            let known = paths.iter().map(|path| self.of_path.get(path)).collect::<Option<Vec<_>>>()?;
            Some(known.into_iter().flatten().cloned().collect())
        };
        self.of_blob.get(&subject).cloned().or_else(by_paths).unwrap_or_else(|| self.all.clone())
    }
}
