//! Tests through the real binary. Those in `lab` need root and a real Slurm, and those in `tools` need other
//! programs. They are ignored unless asked for, as `.ci/run` does.

mod billing;
mod capacity;
mod damage;
mod docs;
mod doctor;
mod explain;
mod files;
mod formats;
mod invented;
mod invoice;
mod lab;
mod layers;
mod ledger;
mod properties;
mod report;
mod sreport;
mod support;
mod tools;
mod web;
