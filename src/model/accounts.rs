//! The tree of accounts, and users' associations with them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Resources;

pub const ROOT: &str = "root";
/// Joins the accounts of a lineage. It sorts before any letter, so sorted lineages run depth first.
pub const SEPARATOR: char = '\u{1f}';

/// An account's own association has no user.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Association {
    pub account: String,
    pub user: String,
    pub partition: String,
    pub id: Option<u32>,
    pub deleted: bool,
    /// GrpTRESMins.
    pub minutes: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accounts {
    pub parents: BTreeMap<String, String>,
    pub associations: BTreeSet<Association>,
}

impl Accounts {
    /// The account after its ancestors, without root. Nothing, if its parent is not known.
    pub fn lineage(&self, account: &str) -> Option<Vec<String>> {
        let mut lineage = vec![account.to_owned()];
        let mut parent = self.parents.get(&account.to_lowercase())?;
        while parent != ROOT && !lineage.contains(parent) {
            lineage.push(parent.clone());
            let Some(next) = self.parents.get(parent) else { break };
            parent = next;
        }
        lineage.reverse();
        Some(lineage)
    }

    pub fn by_id(&self, id: u32) -> Option<&Association> {
        self.associations.iter().find(|association| association.id == Some(id))
    }
}
