//! Small documents that belong to no run, and that any process may change.

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use serde::{Serialize, de::DeserializeOwned};

use super::{Store, execute, schema::name_the_wait, to_json};

fn read<T: DeserializeOwned + Default>(connection: &Connection, key: &str) -> Result<(T, Option<String>)> {
    let mut query = connection.prepare_cached("SELECT document FROM shared WHERE key = ?")?;
    let text: Option<String> = query.query_row([key], |row| row.get(0)).optional()?;
    let document = text.as_deref().map(serde_json::from_str).transpose();
    let document = document.with_context(|| format!("cannot read `{key}` from the journal"))?;
    Ok((document.unwrap_or_default(), text))
}

impl Store {
    pub fn shared<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        Ok(read(&self.connection(), key)?.0)
    }

    /// One transaction, so no other process comes between the reading and the writing. `change` must not query the store.
    pub fn update_shared<T: Serialize + DeserializeOwned + Default, R>(
        &self,
        key: &str,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R> {
        let mut connection = self.connection();
        let transaction =
            connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(name_the_wait)?;
        let (mut document, before) = read(&transaction, key)?;
        let result = change(&mut document);
        if let Some(after) = Some(to_json(&document)).filter(|after| Some(after) != before.as_ref()) {
            execute(&transaction, "INSERT OR REPLACE INTO shared VALUES (?, ?)", (key, after))?;
        }
        Ok(transaction.commit().map(|()| result)?)
    }
}
