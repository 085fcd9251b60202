//! From a report's arguments to its document. The command line and the web page both come through here.

use super::arguments::{InvoiceArgs, Report};
use super::{Config, Error};
use crate::model::time::{self, Time};
use crate::money::Card;
use crate::query::{Filters, Question, Unit};
use crate::render::Format;
use crate::reports::invoice::{self, Invoice};
use crate::reports::{self, Document};
use crate::slurm::input::Input;
use crate::source::Source;

impl Report {
    pub fn question(&self, config: &Config, format: Format, now: Time) -> Result<Question, Error> {
        let question = match self {
            Report::Report(arguments) => arguments.question(config, now)?,
            Report::Utilization(utilization) => utilization.question.question(config, now)?,
            Report::Billing(billing) => billing.question.question(config, now)?,
            Report::Invoice(invoice) => invoice.filters.apply(invoice.window.question(config, now)?),
            Report::Budget(budget) => budget.filters.apply(budget.window.question(config, now)?),
            Report::Job(job) => {
                let filters = Filters { jobs: vec![job.id], ..job.clusters.filters() };
                Question { filters, unit: job.unit.unit.unwrap_or_default(), ..job.calendar.question(config, now) }
            }
        };
        // Prometheus wants base units.
        let unit = if format == Format::Prometheus { Unit::Seconds } else { question.unit };
        Ok(Question { unit, overview: format == Format::Html, ..question })
    }

    pub fn answer(&self, source: &Source, config: &Config, format: Format) -> Result<Document, Error> {
        let question = self.question(config, format, time::now())?;
        Ok(match self {
            Report::Report(_) => reports::report::report(source, &question)?,
            Report::Utilization(_) => reports::utilization::utilization(source, &question)?,
            Report::Job(_) => reports::job::job(source, &question)?,
            Report::Billing(billing) if billing.verify => {
                reports::verify::verify(source, &question, &billing.weights.iter().cloned().collect())?
            }
            Report::Billing(billing) => {
                reports::billing::billing(source, &question, billing.weights.iter().cloned().collect())?
            }
            Report::Invoice(invoice) => invoice.invoice(source, config, false)?.document(invoice.detail.is_some()),
            Report::Budget(_) => reports::budget::budget(source, &question, card(config, &question)?.as_ref())?,
        })
    }
}

impl InvoiceArgs {
    pub fn invoice(&self, source: &Source, config: &Config, closes: bool) -> Result<Invoice, Error> {
        let question = Report::Invoice(self.clone()).question(config, Format::Table, time::now())?;
        let card = card(config, &question);
        let options = invoice::Options {
            card: card.as_ref().ok().and_then(Option::as_ref),
            lists_runs: self.detail.is_some(),
            closes,
        };
        // A closed period reprints whatever has become of the rate card.
        match (invoice::invoice(source, &question, &options), card) {
            (Err(reports::Error::NoRates), Err(error)) => Err(error),
            (invoice, _) => Ok(invoice?),
        }
    }
}

fn card(config: &Config, question: &Question) -> Result<Option<Card>, Error> {
    let Some(path) = &config.rates else { return Ok(None) };
    Ok(Some(Card::parse(&path.display().to_string(), &Input::open(path)?.text()?, &question.calendar)?))
}
