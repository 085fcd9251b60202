//! The secret that every request must carry.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::cli::{self, Error};

pub struct Token(String);

impl Token {
    pub fn random() -> Token {
        let word = || getrandom::u64().expect("the system has random numbers");
        Token(format!("{:016x}{:016x}", word(), word()))
    }

    pub fn read(path: &Path) -> Result<Token, Error> {
        let unusable = |why: String| Error::Token { path: path.to_owned(), why };
        let text = std::fs::read_to_string(path).map_err(|error| unusable(error.to_string()))?;
        if text.trim().is_empty() || text.trim().contains(char::is_whitespace) {
            return Err(unusable("it must hold one word".to_owned()));
        }
        if path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o004 != 0) {
            cli::tell(&format!(
                "note: Any user who can reach {0} can read the token. Run: chmod 600 {0}",
                path.display()
            ));
        }
        Ok(Token(text.trim().to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Takes as long wherever the first difference is.
    pub fn admits(&self, given: &str) -> bool {
        constant_time_eq::constant_time_eq(self.0.as_bytes(), given.as_bytes())
    }
}
