//! The config files: the site's, then the user's.

use std::io;
use std::path::{Path, PathBuf};

use jiff::civil::Weekday;
use serde::{Deserialize, Deserializer, de};

use super::{Error, options};
use crate::model::Zone;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub ledger: Option<PathBuf>,
    #[serde(deserialize_with = "zone")]
    pub timezone: Option<Zone>,
    #[serde(deserialize_with = "weekday")]
    pub week_start: Option<Weekday>,
    #[serde(deserialize_with = "month")]
    pub fiscal_year_start: Option<i8>,
    pub slurm_bin: Option<PathBuf>,
    pub rates: Option<PathBuf>,
}

fn parsed<'de, D: Deserializer<'de>, T>(
    input: D,
    parse: fn(&str) -> Result<T, options::Invalid>,
) -> Result<Option<T>, D::Error> {
    let value = toml::Value::deserialize(input)?;
    parse(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)).map(Some).map_err(de::Error::custom)
}

fn zone<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Zone>, D::Error> {
    parsed(input, options::zone)
}

fn weekday<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Weekday>, D::Error> {
    parsed(input, options::weekday)
}

fn month<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i8>, D::Error> {
    parsed(input, options::month)
}

impl Config {
    pub fn load() -> Result<Config, Error> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
        let site = Config::read(Path::new("/etc/sledger.toml"))?;
        let user = folder.map_or(Ok(Config::default()), |folder| Config::read(&folder.join("sledger/config.toml")))?;
        Ok(Config {
            ledger: variable("SLEDGER_LEDGER").or(user.ledger).or(site.ledger),
            timezone: user.timezone.or(site.timezone),
            week_start: user.week_start.or(site.week_start),
            fiscal_year_start: user.fiscal_year_start.or(site.fiscal_year_start),
            slurm_bin: user.slurm_bin.or(site.slurm_bin),
            rates: user.rates.or(site.rates),
        })
    }

    fn read(path: &Path) -> Result<Config, Error> {
        let invalid = |error: &dyn std::error::Error| Error::Config {
            path: path.to_owned(),
            message: error.to_string().trim_end().to_owned(),
        };
        let text = match std::fs::read_to_string(path) {
            // After `su`, HOME may be somebody else's.
            Err(error) if error.kind() == io::ErrorKind::NotFound || !path.exists() => return Ok(Config::default()),
            text => text.map_err(|error| invalid(&error))?,
        };
        let mut config: Config = toml::from_str(&text).map_err(|error| invalid(&error))?;
        for relative in [&mut config.ledger, &mut config.slurm_bin, &mut config.rates].into_iter().flatten() {
            *relative = match (relative.strip_prefix("~"), std::env::home_dir()) {
                (Ok(inside), Some(home)) => home.join(inside),
                _ => path.with_file_name("").join(&relative),
            };
        }
        Ok(config)
    }
}
