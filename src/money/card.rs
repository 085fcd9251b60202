//! The rate card, which is a TOML file.

use std::ops::Range;

use rust_decimal::Decimal;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::Error;
use crate::model::{Calendar, Resource, Span, Time, state};
use crate::query::when;

#[derive(Clone, Debug)]
pub struct Card {
    /// What messages call it.
    pub file: String,
    /// As it was written, so that a closed period can keep it.
    pub text: String,
    pub currency: String,
    pub decimals: u32,
    pub free_states: Vec<&'static str>,
    pub prices: Vec<Price>,
    /// The prices of reserved time that was not used.
    pub idle_prices: Vec<Price>,
    pub credits: Vec<Credit>,
    pub budgets: Vec<Budget>,
}

#[derive(Clone, Debug)]
pub struct Price {
    pub line: usize,
    pub resource: Resource,
    pub per_hour: Decimal,
    pub span: Span,
    /// The cluster, partition, QOS and reservation that it is for. An empty one is for all.
    pub conditions: [String; 4],
    /// Who pays for idle time, if not the reservation's own account.
    pub account: String,
}

#[derive(Clone, Debug)]
pub struct Credit {
    pub account: String,
    pub time: Time,
    pub amount: Decimal,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub account: String,
    /// Empty for the whole account.
    pub user: String,
    /// Empty for all.
    pub cluster: String,
    /// Likewise. Slurm can limit a user in one partition.
    pub partition: String,
    pub span: Span,
    pub limit: Limit,
}

#[derive(Clone, Debug)]
pub enum Limit {
    Money(Decimal),
    /// Memory is in GiB.
    Hours(Resource, Decimal),
}

type Given = Option<Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    currency: Given,
    decimals: Given,
    #[serde(default)]
    free_states: Vec<Spanned<Value>>,
    #[serde(default)]
    price: Vec<Spanned<Section>>,
    #[serde(default)]
    idle_reservation: Vec<Spanned<Section>>,
    #[serde(default)]
    credit: Vec<Spanned<Section>>,
    #[serde(default)]
    budget: Vec<Spanned<Section>>,
}

type Section = std::collections::BTreeMap<String, Spanned<Value>>;

impl Card {
    /// Dates begin at midnight in `calendar`.
    pub fn parse(file: &str, text: &str, calendar: &Calendar) -> Result<Card, Error> {
        let reader = Reader { file, text, calendar };
        let written: Written = toml::from_str(text).map_err(|error| {
            let place = error.span().unwrap_or_default();
            let line = text.lines().nth(reader.line(&place) - 1).unwrap_or("");
            reader.fault(
                &place,
                line.split_once('=').map_or(line, |(key, _)| key).trim_matches(['[', ']', ' ']),
                match line.trim_start().starts_with('[') && error.message().contains("expected a sequence") {
                    true => "needs double brackets, as in [[price]]",
                    false => error.message(),
                },
            )
        })?;
        let currency = written
            .currency
            .ok_or_else(|| reader.fault(&(0..0), "currency", "is missing; write it like currency = \"EUR\""))?;
        let decimals =
            |value: &Value| value.as_integer().and_then(|count| u32::try_from(count).ok()).filter(|&count| count <= 6);
        let decimals = written
            .decimals
            .map(|value| reader.read(&value, "decimals", "a whole number from 0 to 6", decimals))
            .transpose()?;
        let free_state = |value| {
            reader
                .read(value, "free_states", "a job state, such as NODE_FAIL", |value| state::canonical(value.as_str()?))
        };
        let card = Card {
            file: file.to_owned(),
            text: text.to_owned(),
            currency: reader.read(&currency, "currency", "a name, such as \"EUR\", saved as UTF-8", name)?,
            decimals: decimals.unwrap_or(2),
            free_states: written.free_states.iter().map(free_state).collect::<Result<_, _>>()?,
            prices: reader.prices(&written.price, &["cluster", "partition", "qos"])?,
            idle_prices: reader.prices(&written.idle_reservation, &["cluster", "reservation", "account"])?,
            credits: written
                .credit
                .iter()
                .map(|section| reader.credit(section, decimals.unwrap_or(2)))
                .collect::<Result<_, _>>()?,
            budgets: written.budget.iter().map(|section| reader.budget(section)).collect::<Result<_, _>>()?,
        };
        Ok(card)
    }
}

fn name(value: &Value) -> Option<String> {
    value
        .as_str()
        .map(str::trim)
        .filter(|name| !name.is_empty() && !name.contains(char::REPLACEMENT_CHARACTER))
        .map(str::to_owned)
}

/// A number as it was written: the shortest text of a double is that, for up to 15 digits.
fn decimal(value: &Value) -> Option<Decimal> {
    let number: Decimal = value
        .as_float()
        .map(|number| number.to_string())
        .or_else(|| name(value))
        .unwrap_or_else(|| value.to_string())
        .parse()
        .ok()?;
    (number >= Decimal::ZERO && number < Decimal::from(1_000_000_000_000u64) && number.normalize().scale() <= 9)
        .then(|| number.normalize())
}

fn resource(value: &Value) -> Option<Resource> {
    Some(Resource::new(value.as_str()?)).filter(|resource| resource.is_well_formed() && *resource != Resource::ENERGY)
}

const NUMBER: &str = "a number from 0 up, with at most 9 decimals";
const RESOURCE: &str = "\"cpu\", \"gpu\", \"gpu:TYPE\", \"mem\", \"node\", \"billing\" or another of Slurm's resources";
const DATE: &str = "a date, such as 2026-03-01";

struct Reader<'a> {
    file: &'a str,
    text: &'a str,
    calendar: &'a Calendar,
}

impl Reader<'_> {
    fn line(&self, place: &Range<usize>) -> usize {
        memchr::memchr_iter(b'\n', &self.text.as_bytes()[..place.start.min(self.text.len())]).count() + 1
    }

    fn fault(&self, place: &Range<usize>, key: &str, why: impl Into<String>) -> Error {
        Error::Card { file: self.file.to_owned(), line: self.line(place), key: key.to_owned(), why: why.into() }
    }

    fn read<T>(
        &self,
        value: &Spanned<Value>,
        key: &str,
        form: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T, Error> {
        read(value.get_ref())
            .ok_or_else(|| self.fault(&value.span(), key, format!("{} is not {form}", value.get_ref())))
    }

    fn optional<T>(
        &self,
        section: &Spanned<Section>,
        key: &str,
        form: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        section.get_ref().get(key).map(|value| self.read(value, key, form, read)).transpose()
    }

    fn required<T>(
        &self,
        section: &Spanned<Section>,
        key: &str,
        form: &str,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<T, Error> {
        self.optional(section, key, form, read)?
            .ok_or_else(|| self.fault(&section.span(), key, format!("is missing; give {form}")))
    }

    fn check_keys(&self, section: &Spanned<Section>, known: &[&str]) -> Result<(), Error> {
        let unknown = section.get_ref().iter().find(|(key, _)| !known.contains(&key.as_str()));
        unknown.map_or(Ok(()), |(key, value)| {
            Err(self.fault(&value.span(), key, format!("is not known here. The keys are: {}", known.join(", "))))
        })
    }

    /// Slurm keeps the names of clusters, accounts and QOS in lower case.
    fn label(&self, section: &Spanned<Section>, key: &str) -> Result<String, Error> {
        let label = self.optional(section, key, "a name in quotes", name)?.unwrap_or_default();
        Ok(if matches!(key, "cluster" | "account" | "qos") { label.to_lowercase() } else { label })
    }

    fn time(&self, value: &Value) -> Option<Time> {
        let text = name(value).unwrap_or_else(|| value.to_string());
        text.split_once('-').filter(|(year, _)| year.len() == 4).and_then(|_| when::time(&text, self.calendar, 0).ok())
    }

    fn span(&self, section: &Spanned<Section>) -> Result<Span, Error> {
        let [from, until] = ["from", "until"].map(|key| self.optional(section, key, DATE, |value| self.time(value)));
        let span = Span::new(from?.unwrap_or(0), until?.unwrap_or(Time::MAX));
        if span.is_empty() {
            Err(self.fault(&section.get_ref()["until"].span(), "until", "is not after `from`"))
        } else {
            Ok(span)
        }
    }

    fn prices(&self, sections: &[Spanned<Section>], keys: &[&str]) -> Result<Vec<Price>, Error> {
        let mut prices: Vec<Price> = Vec::new();
        for section in sections {
            self.check_keys(section, &[&["resource", "per_hour", "from", "until"], keys].concat())?;
            let [cluster, partition, qos, reservation] =
                ["cluster", "partition", "qos", "reservation"].map(|key| self.label(section, key));
            let price = Price {
                line: self.line(&section.span()),
                resource: self.required(section, "resource", RESOURCE, resource)?,
                per_hour: self.required(section, "per_hour", NUMBER, decimal)?,
                span: self.span(section)?,
                conditions: [cluster?, partition?, qos?, reservation?],
                account: self.label(section, "account")?,
            };
            let is_twin = |other: &&Price| {
                (&other.resource, &other.conditions, other.span.start)
                    == (&price.resource, &price.conditions, price.span.start)
            };
            if let Some(twin) = prices.iter().find(is_twin) {
                return Err(self.fault(
                    &section.span(),
                    "from",
                    format!("is the same as for the same price on line {}", twin.line),
                ));
            }
            prices.push(price);
        }
        Ok(prices)
    }

    fn credit(&self, section: &Spanned<Section>, decimals: u32) -> Result<Credit, Error> {
        self.check_keys(section, &["account", "date", "amount", "reason"])?;
        let form = format!("an amount from 0 up, with at most {decimals} decimals");
        Ok(Credit {
            account: self.required(section, "account", "a name in quotes", name)?.to_lowercase(),
            time: self.required(section, "date", DATE, |value| self.time(value))?,
            amount: self.required(section, "amount", &form, |value| {
                decimal(value).filter(|amount| amount.scale() <= decimals)
            })?,
            reason: self
                .optional(section, "reason", "text in quotes", |value| Some(value.as_str()?.to_owned()))?
                .unwrap_or_default(),
        })
    }

    fn budget(&self, section: &Spanned<Section>) -> Result<Budget, Error> {
        let is_money = section.get_ref().contains_key("amount") || !section.get_ref().contains_key("resource");
        self.check_keys(
            section,
            &[
                &["account", "user", "cluster", "from", "until"][..],
                if is_money { &["amount"][..] } else { &["resource", "hours"] },
            ]
            .concat(),
        )?;
        Ok(Budget {
            partition: String::new(),
            account: self.required(section, "account", "a name in quotes", name)?.to_lowercase(),
            user: self.label(section, "user")?,
            cluster: self.label(section, "cluster")?,
            span: self.span(section)?,
            limit: match is_money {
                true => Limit::Money(self.required(section, "amount", NUMBER, decimal)?),
                false => Limit::Hours(
                    self.required(section, "resource", RESOURCE, resource)?,
                    self.required(section, "hours", NUMBER, decimal)?,
                ),
            },
        })
    }
}
