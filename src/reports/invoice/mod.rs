//! One statement for each account, and closed periods.

mod present;

use serde::{Deserialize, Serialize};

use super::{Error, notes, spelling};
use crate::ledger::{Ledger, Writer};
use crate::model::resources::UNTYPED;
use crate::model::{Every, Span, Zone};
use crate::money::{self, Card, Line, Pricing};
use crate::query::{self, Question};
use crate::source::{Data, Source, counted, some_of};
use crate::usage::Witness;

/// All that a statement shows, which is all that a closed period keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invoice {
    window: Span,
    subtitles: Vec<String>,
    /// The start, the end and the zone, as text.
    bounds: [String; 3],
    currency: String,
    decimals: u32,
    /// The rate card, by which late usage is priced.
    card: String,
    /// For the start of each period that a line adjusts, its name.
    adjusted: Vec<(u32, String)>,
    lines: Vec<Line>,
    notes: Vec<String>,
    is_closed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "{origin} does not cover {gaps}, so an invoice would be too low. Add the jobs of that time, or choose \
         a period that is covered. If no job is missing, say so with `sledger import --period`"
    )]
    Uncovered { origin: String, gaps: String },
    #[error(
        "this period does not end until {0}, so an invoice would be too low. For the time so far, give -S, and -E today"
    )]
    Unfinished(String),
    #[error("PrivateData shows only the jobs of {0}, so an invoice would be too low. Run it as an operator")]
    Narrowed(String),
    #[error("{} could not be read, so an invoice would be too low. Correct the input", counted(*.0, "record"))]
    Skipped(usize),
    #[error("this period cannot be closed: it overlaps {0}, which is closed")]
    Overlap(String),
    #[error("this period cannot be closed before {0}, which follows the last closed one")]
    Gap(String),
    #[error("the closed period {period} was in {currency}, so it cannot be adjusted in another currency")]
    Currency { period: String, currency: String },
}

pub struct Options<'a> {
    /// Only a closed period can do without.
    pub card: Option<&'a Card>,
    pub lists_runs: bool,
    pub closes: bool,
}

pub fn invoice(source: &Source, question: &Question, options: &Options) -> Result<Invoice, Error> {
    let ledger = if let Source::Ledger(root) = source { Some(Ledger::open(root)?) } else { None };
    if options.closes && (ledger.is_none() || !question.filters.describe().is_empty()) {
        return Err(query::Error::Conflict(
            "--close freezes a period for all accounts in a ledger, so it needs a ledger and no filter",
        )
        .into());
    }
    // Held to the end, so that no sync and no other closing comes between the sums and the file.
    let writer = ledger.as_ref().filter(|_| options.closes).map(|ledger| Writer::open(ledger.root())).transpose()?;
    let last_month = question.calendar.period(Every::Month, question.calendar.start(Every::Month, question.now, -1));
    let is_default = question.start.is_none() && question.end.is_none() && !matches!(source, Source::Files(_));
    let question = &if is_default { question.clone().during(last_month) } else { question.clone() };
    let asked = question.start.zip(question.end).map(|(start, end)| Span::new(start, end));

    let periods = ledger.as_ref().map_or(Ok(Vec::new()), Ledger::closed_periods)?;
    if let Some((ledger, period)) = ledger.as_ref().zip(asked).filter(|(_, period)| periods.contains(period)) {
        return reprint(ledger.closed(period)?, source, question);
    }
    let card = options.card.ok_or(Error::NoRates)?;
    let parts = if options.lists_runs || options.closes { Pricing::BY_RUN } else { &[] };
    let pricing = Pricing { card, fallback: None, filters: &question.filters, zone: &question.calendar.zone, parts };
    let data = source.load(question, query::Topics::ALL.when(ledger.is_some()) | pricing.topics(), |facts| {
        pricing.fields(facts).into()
    })?;
    let (window, zone) = (asked.unwrap_or(data.window), &question.calendar.zone);
    // Without a window, an invoice from files is for whatever they hold.
    let gaps = if question.start.is_none() && question.end.is_none() {
        Vec::new()
    } else {
        Span::union([data.missing(window), data.unlikely_lulls()?].concat())
    };
    if gaps.iter().any(|gap| gap.end > question.now) {
        return Err(Refusal::Unfinished(zone.plain(window.end)).into());
    }
    check_whole(&data, &gaps, zone)?;
    let (lines, witness) = pricing.lines(&data, window, card)?;

    let header = super::Document::on("invoice", String::new(), question, window);
    let mut invoice = Invoice {
        window,
        subtitles: header.subtitles,
        bounds: [zone.rfc3339(window.start), zone.rfc3339(window.end), zone.name().to_owned()],
        currency: card.currency.clone(),
        decimals: card.decimals,
        card: card.text.clone(),
        adjusted: Vec::new(),
        lines,
        notes: notes::of_runs(&data, &witness),
        is_closed: options.closes,
    };
    invoice.notes.extend(remarks(&pricing, &data, &periods, window));
    invoice.notes.extend(gpu_remarks(card, &data, &witness));
    invoice.notes.extend(spelling::of_card(&data, card, &question.filters));
    invoice.notes.extend(invoice.lines.is_empty().then(|| notes::no_rows(question, &data)));
    if let Some(ledger) = ledger.filter(|_| {
        periods.last().is_some_and(|last| last.end == window.start)
            && pricing.is_of_whole_accounts()
            && question.filters.clusters.is_empty()
    }) {
        let closed: Vec<Invoice> = periods.iter().map(|&period| ledger.closed(period)).collect::<Result<_, _>>()?;
        let filters = &question.filters.of_clusters();
        adjust(&mut invoice, &closed, Pricing { parts: &[], filters, ..pricing }, &data, question)?;
    }
    if let Some(writer) = writer {
        check_order(&periods, window, zone)?;
        writer.close(window, &invoice)?;
    }
    Ok(invoice)
}

fn reprint(mut invoice: Invoice, source: &Source, question: &Question) -> Result<Invoice, Error> {
    let filters = &question.filters;
    if !filters.keeps_accounts_whole() || !filters.clusters.is_empty() {
        return Err(query::Error::Conflict(
            "this period is closed, and can be narrowed only to accounts. For other filters, use `report`",
        )
        .into());
    }
    if !filters.accounts.is_empty() {
        let data = source.load(question, query::Topics::ACCOUNTS, |_| Default::default())?;
        let narrow = |line: Line| {
            let account = line.item.account.clone();
            let is_asked = |cluster: &str, time| filters.has_account(&data.facts, cluster, &account, time);
            match line.item.adjusts {
                Some(_) => is_asked("", invoice.window.start).then_some(line),
                None => line.narrowed(|part| is_asked(&part.cluster, part.start)),
            }
        };
        invoice.lines = invoice.lines.into_iter().filter_map(narrow).collect();
    }
    Ok(invoice)
}

fn check_whole(data: &Data, gaps: &[Span], zone: &Zone) -> Result<(), Refusal> {
    let gaps: Vec<String> = gaps.iter().map(|&gap| zone.plain_span(gap)).collect();
    match &data.narrowed {
        Some(user) => Err(Refusal::Narrowed(user.clone())),
        None if data.skipped > 0 => Err(Refusal::Skipped(data.skipped)),
        None if !gaps.is_empty() => Err(Refusal::Uncovered { origin: data.origin.clone(), gaps: some_of(&gaps) }),
        None => Ok(()),
    }
}

/// Periods are closed without gaps, so that exactly one invoice is the next.
fn check_order(closed: &[Span], window: Span, zone: &Zone) -> Result<(), Refusal> {
    match (closed.iter().find(|period| period.overlaps(window)), closed.last()) {
        (Some(&period), _) => Err(Refusal::Overlap(zone.plain_span(period))),
        (None, Some(last)) if last.end < window.start => {
            Err(Refusal::Gap(zone.plain_span(Span::new(last.end, window.start))))
        }
        _ => Ok(()),
    }
}

fn remarks(pricing: &Pricing, data: &Data, closed: &[Span], window: Span) -> Vec<String> {
    let (card, has_reservations) = (pricing.card, data.facts.all().any(|cluster| !cluster.reservations.is_empty()));
    let remarks = [
        (
            !pricing.is_of_whole_accounts(),
            "Credits, idle reservations and adjustments belong to whole accounts, so these filters leave them out.",
        ),
        (
            closed.iter().any(|period| period.overlaps(window)),
            "This window overlaps a closed period. It shows today's figures, not those that were frozen.",
        ),
        (
            !card.idle_prices.is_empty() && !has_reservations,
            "No idle time is charged, because the source lists no reservation.",
        ),
    ];
    remarks.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.to_owned()).collect()
}

fn gpu_remarks(card: &Card, data: &Data, witness: &Witness) -> Option<String> {
    let mut priced = card.prices.iter().map(|price| &price.resource).filter(|resource| resource.is_gpu()).peekable();
    priced.peek()?;
    let is_general = priced.any(|resource| resource.gpu_type().is_some()) && witness.gpu_types.contains(UNTYPED);
    let general =
        "Some GPUs have the general price because their type is unknown. Add the nodes' types, or track them in Slurm.";
    is_general.then(|| general.to_owned()).or_else(|| notes::of_unseen_gpus(data))
}

/// Adds, for each closed period, what its runs come to now less all that was billed for it.
///
/// `pricing` is of all accounts, as the closed lines are. Those asked for are chosen afterwards.
fn adjust(
    invoice: &mut Invoice,
    closed: &[Invoice],
    pricing: Pricing,
    data: &Data,
    question: &Question,
) -> Result<(), Error> {
    for old in closed {
        let (period, name) = (old.window, pricing.zone.plain_span(old.window));
        let zone = Zone::named(&old.bounds[2]).unwrap_or_else(|| pricing.zone.clone());
        let calendar = crate::model::Calendar { zone: zone.clone(), ..question.calendar.clone() };
        let card = Card::parse(&format!("the rate card of {name}"), &old.card, &calendar)?;
        let due = Pricing { card: &card, fallback: Some(pricing.card), zone: &zone, ..pricing }
            .lines(data, period, pricing.card)?
            .0;
        let later = closed.iter().flat_map(|other| &other.lines).filter(|line| line.item.adjusts == Some(period.start));
        let billed = old.lines.iter().filter(|line| line.item.adjusts.is_none()).chain(later);
        let mut changes = money::adjustments(period.start, &due, billed, invoice.decimals);
        changes.retain(|line| question.filters.has_account(&data.facts, "", &line.item.account, invoice.window.start));
        if !changes.is_empty() && old.currency != invoice.currency {
            return Err(Refusal::Currency { period: name, currency: old.currency.clone() }.into());
        }
        invoice.adjusted.extend((!changes.is_empty()).then_some((period.start, name)));
        invoice.lines.extend(changes);
    }
    invoice.lines.sort_by(|a, b| a.item.cmp(&b.item));
    Ok(())
}
