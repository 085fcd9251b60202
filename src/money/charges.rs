//! Finding the price of each piece of usage.

use std::collections::{BTreeMap, BTreeSet};

use super::card::Price;
use super::statement::fixed;
use super::{Card, Error, Item, Line, LineKind, Part};
use crate::model::facts::Reservation;
use crate::model::names::ABSENT;
use crate::model::resources::UNTYPED;
use crate::model::{ClusterFacts, Facts, Field, Fields, JobId, Periods, Resource, Span, Time, Zone};
use crate::query::{Filters, Group, Topics};
use crate::source::Data;
use crate::usage::capacity::Survey;
use crate::usage::meter::Counts;
use crate::usage::{self, Plan};

const CONDITIONS: [&str; 4] = ["cluster", "partition", "QOS", "reservation"];

/// What tells the parts of a line apart.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    cluster: String,
    job: Option<JobId>,
    start: Time,
    user: String,
}

/// For each item, the quantity from each cause.
type Charges = BTreeMap<Item, BTreeMap<Cause, i128>>;

#[derive(Clone, Copy)]
pub struct Pricing<'a> {
    pub card: &'a Card,
    /// For usage that `card` has no price for.
    pub fallback: Option<&'a Card>,
    pub filters: &'a Filters,
    pub zone: &'a Zone,
    /// What tells the parts of a line apart: nothing, the user, or the user and the run.
    pub parts: &'a [Field],
}

impl Pricing<'_> {
    pub const BY_USER: &'static [Field] = &[Field::User];
    pub const BY_RUN: &'static [Field] = &[Field::User, Field::Job, Field::Part, Field::From];

    fn prices(&self) -> impl Iterator<Item = &Price> {
        self.card.prices.iter().chain(self.fallback.iter().flat_map(|card| &card.prices))
    }

    /// CPUs and GPUs always need a price, unless billing has one.
    fn meter(&self) -> Counts {
        let priced = self.prices().map(|price| price.resource.clone()).filter(|resource| !resource.is_gpu());
        let resources: BTreeSet<Resource> = priced.chain([Resource::CPU, Resource::GPU]).collect();
        Counts { resources: resources.into_iter().collect(), bounds: false }
    }

    /// Whether some price depends on this one of [`CONDITIONS`].
    fn has_condition(&self, condition: usize) -> bool {
        self.prices().any(|price| !price.conditions[condition].is_empty())
    }

    /// The fields that some price depends on.
    fn by(&self) -> Vec<Field> {
        let optional = [
            (Field::Partition, self.has_condition(1)),
            (Field::Qos, self.has_condition(2)),
            (Field::State, !self.card.free_states.is_empty()),
            (Field::GpuType, self.prices().any(|price| price.resource.gpu_type().is_some())),
        ];
        let needed = optional.into_iter().filter(|&(_, is_needed)| is_needed).map(|(field, _)| field);
        [Field::Cluster, Field::Account].into_iter().chain(needed).chain(self.parts.iter().copied()).collect()
    }

    pub fn topics(&self) -> Topics {
        let of_reservations = Topics::EVENTS | Topics::RESERVATIONS;
        let of_conditions = Topics::PARTITIONS.when(self.has_condition(1)) | Topics::QOS.when(self.has_condition(2));
        Topics::SETTINGS
            | Topics::NODES
            | Topics::ACCOUNTS
            | of_conditions
            | of_reservations.when(!self.card.idle_prices.is_empty())
    }

    /// The stored fields that [`Pricing::lines`] needs.
    pub fn fields(&self, facts: &Facts) -> Fields {
        let idle = Survey { resources: &[Resource::GPU], by: &[], filters: self.filters, given: None }.fields(facts);
        Plan::new(&self.meter(), &self.by(), self.filters).fields(facts)
            | if self.card.idle_prices.is_empty() { Fields::default() } else { idle }
    }

    /// Credits and idle reservations belong to whole accounts.
    pub fn is_of_whole_accounts(&self) -> bool {
        self.filters.keeps_accounts_whole()
    }

    /// The lines of all accounts, in order. Credits come from `credits`.
    pub fn lines(&self, data: &Data, window: Span, credits: &Card) -> Result<(Vec<Line>, usage::Witness), Error> {
        let edges = self.prices().chain(&self.card.idle_prices).flat_map(|price| [price.span.start, price.span.end]);
        let (periods, mut charges) = (Periods::cut_at(window, edges), Charges::new());
        let witness = self.add_usage(data, &periods, &mut charges)?;
        let mut lines = Vec::new();
        if self.is_of_whole_accounts() {
            self.add_idle_time(data, &periods, &mut charges)?;
            for credit in credits.credits.iter().filter(|credit| {
                window.contains(credit.time) && self.filters.has_account(&data.facts, "", &credit.account, credit.time)
            }) {
                let detail = format!("{} {}", self.zone.plain(credit.time), credit.reason).trim().to_owned();
                let item = Item {
                    account: credit.account.clone(),
                    adjusts: None,
                    kind: LineKind::Credit,
                    resource: String::new(),
                    detail,
                    price: None,
                };
                let amount = fixed(-credit.amount, self.card.decimals);
                let parts = vec![Part { start: credit.time, amount, ..Part::default() }];
                lines.push(Line { item, quantity: 0, amount, parts });
            }
        }
        for (item, parts) in charges {
            let part = |(Cause { cluster, job, start, user }, quantity)| {
                let job = job.map_or(String::new(), |job| job.to_string());
                Part { cluster, start, job, user, quantity, ..Part::default() }
            };
            let line = Line::priced(item, parts.into_iter().map(part).collect(), self.card.decimals);
            lines.push(line.ok_or_else(|| Error::TooLarge(self.card.file.clone()))?);
        }
        lines.sort_by(|a, b| a.item.cmp(&b.item));
        Ok((lines, witness))
    }

    fn add_usage(&self, data: &Data, periods: &Periods, charges: &mut Charges) -> Result<usage::Witness, Error> {
        let (meter, by) = (self.meter(), self.by());
        for price in
            self.card.prices.iter().filter(|price| !price.per_hour.is_zero() && price.resource.gpu_type().is_none())
        {
            data.check_recorded(&price.resource).map_err(usage::Error::from)?;
        }
        let totals = Plan::new(&meter, &by, self.filters).run(data, periods)?;
        for row in totals.rows.iter() {
            let value = |field| totals.place(field).map(|place| row.key[place]);
            if let Some(&field) = by
                .iter()
                .find(|&&field| field.kind() == crate::model::field::Kind::Name && value(field) == Some(ABSENT))
            {
                return Err(usage::Error::from(data.lacking(field)).into());
            }
            let text = |field| value(field).map_or(String::new(), |id| data.names.text(field, id));
            let (time, circumstances) = (
                periods.span(row.period as usize).start,
                [text(Field::Cluster), text(Field::Partition), text(Field::Qos), String::new()],
            );
            let free_state = self.card.free_states.iter().find(|&&state| state == text(Field::State));
            let price_of = |resource: &Resource| self.price(|card| &card.prices, resource, &circumstances, time);
            let is_billed_whole = price_of(&Resource::BILLING)?.is_some();
            for (index, resource) in meter.resources.iter().enumerate() {
                let gpu_type =
                    Some(text(Field::GpuType)).filter(|gpu_type| *resource == Resource::GPU && !gpu_type.is_empty());
                let resource = gpu_type.map_or_else(|| resource.clone(), |gpu_type| Resource::gpu_of_type(&gpu_type));
                let (price, seconds) = (price_of(&resource)?, row.figures.sum(index));
                let is_optional =
                    price.is_none() && (is_billed_whole || free_state.is_some() || resource == Resource::BILLING);
                if row.figures.is_unknown(index) && !is_optional {
                    return Err(usage::Error::from(data.lacking(Field::Tres)).into());
                } else if seconds == 0 || is_optional {
                    continue;
                }
                let unpriced = || Error::Unpriced {
                    file: self.card.file.clone(),
                    what: describe(&resource, &circumstances),
                    date: self.zone.plain(time),
                };
                let mut item = self.item(text(Field::Account), LineKind::Usage, price.ok_or_else(unpriced)?);
                if let Some(state) = free_state {
                    item = Item { kind: LineKind::Free, detail: state.to_string(), price: Some(0.into()), ..item };
                }
                let cause = Cause {
                    cluster: text(Field::Cluster),
                    job: value(Field::Job).zip(value(Field::Part)).map(|(number, part)| JobId { number, part }),
                    start: value(Field::From).unwrap_or(0),
                    user: text(Field::User),
                };
                *charges.entry(item).or_default().entry(cause).or_default() += seconds * 1024 / resource.scale();
            }
        }
        Ok(totals.witness)
    }

    fn add_idle_time(&self, data: &Data, periods: &Periods, charges: &mut Charges) -> Result<(), Error> {
        let prices = &self.card.idle_prices;
        let is_reserved =
            data.facts.all().flat_map(|cluster| &cluster.reservations).any(|row| row.span.overlaps(periods.window()));
        let resources: BTreeSet<Resource> = prices
            .iter()
            .map(|price| if price.resource.is_gpu() { Resource::GPU } else { price.resource.clone() })
            .collect();
        let (resources, everything) = (Vec::from_iter(resources), Filters::default());
        if prices.is_empty() || !is_reserved {
            return Ok(());
        }
        let survey = Survey {
            resources: &resources,
            by: &[Group::Cluster, Group::Reservation, Group::GpuType],
            filters: &everything,
            given: None,
        };
        for ((names, index), series) in survey.usage(data, periods, &mut Default::default())?.0 {
            let gpu_type = (resources[index] == Resource::GPU).then_some(&names[2]);
            let resource =
                gpu_type.map_or_else(|| resources[index].clone(), |gpu_type| Resource::gpu_of_type(gpu_type));
            let circumstances = [names[0].clone(), String::new(), String::new(), names[1].clone()];
            for (span, parts) in periods.spans().zip(series.periods()) {
                let Some(price) = self.price(|card| &card.idle_prices, &resource, &circumstances, span.start)? else {
                    continue;
                };
                if series.is_reserved_unknown {
                    return Err(usage::Error::NoNodes(names[0].clone()).into());
                } else if parts.reserved == 0 {
                    continue;
                }
                let cluster = data.facts.of(&names[0]);
                let rows = cluster.reservations.iter().filter(|row| row.name == names[1] && row.span.overlaps(span));
                let owners: BTreeSet<String> = rows.flat_map(|row| accounts_of(row, cluster)).collect();
                let payer = Some(&price.account)
                    .filter(|account| !account.is_empty())
                    .or(owners.first().filter(|_| owners.len() == 1));
                let mut item = self.item(
                    payer.ok_or_else(|| Error::NoPayer(names[1].clone()))?.clone(),
                    LineKind::IdleReservation,
                    price,
                );
                if price.conditions[3].is_empty() {
                    item.detail =
                        [format!("reservation {}", names[1]), item.detail].join(", ").trim_end_matches(", ").to_owned();
                }
                if self.filters.has_account(&data.facts, &names[0], &item.account, span.start) {
                    let cause = Cause { cluster: names[0].clone(), start: span.start, ..Cause::default() };
                    *charges.entry(item).or_default().entry(cause).or_default() +=
                        parts.reserved * 1024 / resource.scale();
                }
            }
        }
        Ok(())
    }

    fn item(&self, account: String, kind: LineKind, price: &Price) -> Item {
        let since = (price.span.start > 0).then(|| format!("from {}", self.zone.plain(price.span.start)));
        let detail = named(&price.conditions).chain(since).collect::<Vec<_>>().join(", ");
        Item { account, adjusts: None, kind, resource: price.resource.to_string(), detail, price: Some(price.per_hour) }
    }

    /// Of the prices in force, the one with the most conditions; of those with the same, the newest.
    fn price<'c>(
        &'c self,
        list: fn(&Card) -> &Vec<Price>,
        resource: &Resource,
        circumstances: &[String; 4],
        time: Time,
    ) -> Result<Option<&'c Price>, Error> {
        let applies = |price: &&Price| {
            (price.resource == *resource || (price.resource == Resource::GPU && resource.is_gpu()))
                && price.span.contains(time)
                && price
                    .conditions
                    .iter()
                    .zip(circumstances)
                    .all(|(wanted, given)| wanted.is_empty() || wanted == given)
        };
        let rank = |price: &Price| named(&price.conditions).count() + usize::from(price.resource.gpu_type().is_some());
        for card in [self.card].into_iter().chain(self.fallback) {
            let Some(best) = list(card).iter().filter(applies).max_by_key(|price| (rank(price), price.span.start))
            else {
                continue;
            };
            let is_rival = |other: &&Price| {
                rank(other) == rank(best) && (&other.resource, &other.conditions) != (&best.resource, &best.conditions)
            };
            return match list(card).iter().filter(applies).find(is_rival) {
                Some(rival) => Err(Error::Ambiguous {
                    file: card.file.clone(),
                    lines: [rival.line, best.line],
                    what: describe(resource, circumstances),
                }),
                None => Ok(Some(best)),
            };
        }
        Ok(None)
    }
}

fn named(conditions: &[String; 4]) -> impl Iterator<Item = String> {
    CONDITIONS.iter().zip(conditions).filter(|(_, name)| !name.is_empty()).map(|(what, name)| format!("{what} {name}"))
}

fn describe(resource: &Resource, circumstances: &[String; 4]) -> String {
    let name =
        if resource.gpu_type() == Some(UNTYPED) { "GPUs of unknown type".to_owned() } else { resource.to_string() };
    [name].into_iter().chain(named(circumstances)).collect::<Vec<_>>().join(", ")
}

/// The accounts that may use a reservation.
fn accounts_of(reservation: &Reservation, cluster: &ClusterFacts) -> Vec<String> {
    crate::rollup::payers(reservation, "", cluster).0.into_iter().map(|holder| holder.account).collect()
}
