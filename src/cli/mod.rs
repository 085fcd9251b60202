//! The command line: arguments in, a document out, and an exit status.

mod answer;
mod arguments;
mod commands;
mod config;
mod error;
pub mod options;
mod output;
mod sources;
mod sreport;

use std::process::ExitCode;

pub use arguments::Report;
pub use config::Config;
pub use error::Error;
pub use output::{print, tell};

use crate::render::printable_lines;

/// Runs the program. The status is 0 when done, 1 if a check found something, and 2 after an error.
pub fn main() -> ExitCode {
    match commands::run(arguments::parse(std::env::args_os().collect())) {
        Ok(has_finding) => ExitCode::from(u8::from(has_finding)),
        Err(error) => {
            output::tell(&format!("sledger: {}", printable_lines(&error.to_string())));
            ExitCode::from(2)
        }
    }
}
