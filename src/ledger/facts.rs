//! A cluster's facts, as one JSON file for each topic.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Ledger, Writer};
use crate::model::dated::{Dated, Dating};
use crate::model::facts::Settings;
use crate::model::nodes;
use crate::model::{ClusterFacts, Time};
use crate::query::Topics;

impl Ledger {
    fn topic<T: DeserializeOwned + Default>(&self, cluster: &str, name: &str, wanted: bool) -> Result<T, Error> {
        Ok(if wanted { self.read_json(&Ledger::fact_file(cluster, name))?.unwrap_or_default() } else { T::default() })
    }

    pub fn facts(&self, cluster: &str, topics: Topics) -> Result<ClusterFacts, Error> {
        Ok(ClusterFacts {
            nodes: self.topic(cluster, "nodes", topics.has(Topics::NODES))?,
            partitions: self.topic(cluster, "partitions", topics.has(Topics::PARTITIONS))?,
            settings: self.topic(cluster, "settings", topics.has(Topics::SETTINGS))?,
            qos: self.topic(cluster, "qos", topics.has(Topics::QOS))?,
            accounts: self.topic(cluster, "accounts", topics.has(Topics::ACCOUNTS))?,
            events: self.topic(cluster, "events", topics.has(Topics::EVENTS))?,
            reservations: self.topic(cluster, "reservations", topics.has(Topics::RESERVATIONS))?,
        })
    }
}

impl Writer {
    /// Adds facts, and dates those that have changed. Returns the topics whose changes had no time to hold for.
    ///
    /// `whole_future` tells that `seen` lists every reservation to come, so that any other was deleted.
    pub fn record_facts(
        &self,
        cluster: &str,
        seen: ClusterFacts,
        dating: &Dating,
        whole_future: Option<Time>,
    ) -> Result<Vec<&'static str>, Error> {
        let recorded = [
            ("nodes", self.record(cluster, "nodes", seen.nodes, dating, nodes::complete)?),
            ("partitions", self.record(cluster, "partitions", seen.partitions, dating, |_, _| ())?),
            ("settings", self.record(cluster, "settings", seen.settings, dating, Settings::complete)?),
            ("QOS", self.record(cluster, "qos", seen.qos, dating, |_, _| ())?),
            ("accounts", self.record(cluster, "accounts", seen.accounts, dating, |_, _| ())?),
        ];

        let mut known = self.facts(cluster, Topics::EVENTS | Topics::RESERVATIONS)?;
        if let Some(last_sync) = whole_future {
            // A reservation that had not ended may since have been lengthened, moved or deleted.
            let is_replaced =
                |name: &str, start| seen.reservations.iter().any(|row| row.name == name && row.span.start == start);
            known.reservations.retain(|row| row.span.start <= last_sync && !is_replaced(&row.name, row.span.start));
        }
        known.absorb(ClusterFacts { events: seen.events, reservations: seen.reservations, ..ClusterFacts::default() });
        self.write_json(&Ledger::fact_file(cluster, "events"), &known.events)?;
        self.write_json(&Ledger::fact_file(cluster, "reservations"), &known.reservations)?;
        Ok(recorded.into_iter().filter(|&(_, is_recorded)| !is_recorded).map(|(name, _)| name).collect())
    }

    fn record<T>(
        &self,
        cluster: &str,
        name: &str,
        seen: Dated<T>,
        dating: &Dating,
        complete: fn(&mut T, &T),
    ) -> Result<bool, Error>
    where
        T: Clone + PartialEq + Serialize + DeserializeOwned,
    {
        if seen.is_unknown() {
            return Ok(true);
        }
        let mut versions: Dated<T> = self.topic(cluster, name, true)?;
        let is_recorded = versions.record(seen, dating, complete);
        self.write_json(&Ledger::fact_file(cluster, name), &versions)?;
        Ok(is_recorded)
    }
}
