//! TRESBillingWeights, and the three ways in which Slurm combines them.

use std::collections::BTreeMap;
use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::Resource;

/// Exact rates are whole multiples of one part in this: nine decimals, and two divisions by 1024.
pub const RATE_SCALE: i128 = 1_000_000_000 << 20;

/// What PriorityFlags makes of the terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Sum,
    MaxTres,
    MaxTresGres,
}

impl Mode {
    pub fn from_flags(flags: &str) -> Mode {
        let has = |name: &str| flags.split(',').any(|flag| flag.trim().eq_ignore_ascii_case(name));
        match (has("MAX_TRES_GRES"), has("MAX_TRES")) {
            (true, _) => Mode::MaxTresGres,
            (_, true) => Mode::MaxTres,
            _ => Mode::Sum,
        }
    }

    /// Whether only the largest of such terms is billed.
    pub fn competes(self, resource: &Resource) -> bool {
        let of_node = [Resource::CPU, Resource::MEM, Resource::NODE].contains(resource);
        match self {
            Mode::Sum => false,
            Mode::MaxTres => of_node || resource.is_gres(),
            Mode::MaxTresGres => of_node,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Mode::Sum => "the sum of all terms",
            Mode::MaxTres => "MAX_TRES: the largest of the CPU, memory, node and GRES terms, plus the others",
            Mode::MaxTresGres => "MAX_TRES_GRES: the largest of the CPU, memory and node terms, plus the others",
        }
    }
}

/// The price of one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    pub resource: Resource,
    pub number: Decimal,
    /// The weight is for 1024 to this power of Slurm's units.
    pub power: u32,
    /// As it was written, such as `0.25G`.
    pub written: String,
}

impl Weight {
    /// The term for `count` units, in parts of [`RATE_SCALE`].
    pub fn exact(&self, count: u64) -> i128 {
        let billionths = (self.number * Decimal::from(1_000_000_000)).round().mantissa();
        let term = billionths.saturating_mul(count.into());
        let term = if self.power <= 2 {
            term.saturating_mul(1 << (20 - 10 * self.power))
        } else {
            term >> (10 * self.power - 20)
        };
        // Slurm itself stores billing in 32 bits, and this keeps any sum over time within an i128.
        term.clamp(-(RATE_SCALE << 34), RATE_SCALE << 34)
    }

    /// The term as Slurm's doubles give it.
    pub fn as_slurm(&self, count: u64) -> f64 {
        let number: f64 = self.number.to_string().parse().expect("a decimal is a valid float");
        count as f64 * (number / 1024f64.powi(self.power as i32))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("has the weight {0:?}, which is not of the form CPU=1.0, Mem=0.25G or GRES/gpu=16")]
pub struct WeightsError(String);

/// A partition's weights. With none, billing is the CPU count.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Weights(pub Vec<Weight>);

impl Weights {
    /// Whether both have weights, and they differ in more than spelling and order.
    pub fn contradict(&self, other: &Weights) -> bool {
        let [own, other] = [self, other].map(|weights| {
            weights.0.iter().map(|weight| (&weight.resource, weight.exact(1 << 10))).collect::<BTreeMap<_, _>>()
        });
        !own.is_empty() && !other.is_empty() && own != other
    }

    pub fn parse(text: &str) -> Result<Weights, WeightsError> {
        let mut weights: Vec<Weight> = Vec::new();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let weight = parse_weight(entry).ok_or_else(|| WeightsError(entry.to_owned()))?;
            weights.retain(|earlier| earlier.resource != weight.resource);
            weights.push(weight);
        }
        Ok(Weights(weights))
    }
}

fn parse_weight(entry: &str) -> Option<Weight> {
    let (name, written) = entry.split_once('=')?;
    let (resource, written) = (Resource::new(name), written.trim());
    let digits = written.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = match written[digits.len()..].chars().next() {
        Some(suffix) => "KMGTP".find(suffix.to_ascii_uppercase())? as u32 + 1,
        None => 0,
    };
    let counted_in_mib = resource == Resource::MEM || resource.name().starts_with("bb/");
    let number: Decimal = digits.parse().or_else(|_| Decimal::from_scientific(digits)).ok()?;
    let power = if counted_in_mib { power.saturating_sub(2) } else { power };
    let sensible = resource.is_well_formed() && number.abs() < Decimal::from(1u64 << 40);
    sensible.then(|| Weight { resource, number, power, written: written.to_owned() })
}

impl fmt::Display for Weights {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> =
            self.0.iter().map(|weight| format!("{}={}", weight.resource.name(), weight.written)).collect();
        out.write_str(&entries.join(","))
    }
}

impl From<Weights> for String {
    fn from(weights: Weights) -> String {
        weights.to_string()
    }
}

impl TryFrom<String> for Weights {
    type Error = WeightsError;

    fn try_from(text: String) -> Result<Weights, WeightsError> {
        Weights::parse(&text)
    }
}
