//! Exact usage, utilization and cost reports for Slurm clusters.
//!
//! This library is the inside of the `sledger` program, and has no stable interface of its own. Its modules are
//! layers, and each uses only those before it: [`model`], [`query`], [`slurm`], [`ledger`], [`source`], [`usage`],
//! [`rollup`], [`money`], [`reports`], [`render`], and last [`cli`] and [`web`]. ARCHITECTURE.md tells why.

pub mod cli;
pub mod ledger;
pub mod model;
pub mod money;
pub mod query;
pub mod render;
pub mod reports;
pub mod rollup;
pub mod slurm;
pub mod source;
pub mod usage;
pub mod web;
