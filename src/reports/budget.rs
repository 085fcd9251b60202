//! What is spent and left of each budget, by whom, and when it runs out.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::overview::{Headline, Overview, Ranking};
use super::{Cell, Column, Document, Error, Kind, Row, Table, notes, number};
use crate::model::time::DAY;
use crate::model::{Every, Facts, Field, Fields, Periods, Resource, Span, Time};
use crate::money::{Budget, Card, Limit, Pricing};
use crate::query::{self, Filters, Question, Topics};
use crate::row;
use crate::source::{Data, Source};
use crate::usage::meter::Counts;
use crate::usage::{self, Plan};

/// The time over which the recent rate is taken.
const RECENT: u32 = 30 * DAY;

pub fn budget(source: &Source, question: &Question, card: Option<&Card>) -> Result<Document, Error> {
    let filters = &question.filters;
    if !filters.keeps_accounts_whole() {
        return Err(query::Error::Conflict(
            "a budget is spent by all of its jobs, so only -A and -M choose among budgets",
        )
        .into());
    }
    let card = card.filter(|card| !card.budgets.is_empty());
    let everything = Filters { accounts: Vec::new(), ..filters.clone() };
    let pricing = card.map(|card| Pricing {
        card,
        fallback: None,
        filters: &everything,
        zone: &question.calendar.zone,
        parts: Pricing::BY_USER,
    });
    // All that was spent since a budget began counts, so the question's start is only for those with no beginning.
    let start_of =
        |budget: &Budget| if budget.span.start > 0 { budget.span.start } else { question.start.unwrap_or(0) };
    let earliest = card.and_then(|card| card.budgets.iter().map(start_of).min()).or(question.start).unwrap_or(0);
    let horizon = question.end.unwrap_or(Time::MAX).min(question.now);
    let loading = Question { filters: everything.clone(), ..question.clone() }
        .during(Span::new(earliest.min(horizon - 1), horizon));
    let topics = pricing.map_or(Topics::SETTINGS | Topics::NODES | Topics::ACCOUNTS, |pricing| pricing.topics());
    let fields = |facts: &Facts| {
        let counted = Fields::of(&[Field::User, Field::Account, Field::Partition, Field::Tres, Field::NodeList]);
        (counted | pricing.map_or(counted, |pricing| pricing.fields(facts))).into()
    };
    let mut data = source.load(&loading, topics, fields)?;
    // Before and after its runs a source has nothing to lack.
    let covered = data.covered().map_or(data.window, |covered| covered.clip(data.window));
    data.notes.retain(|note| !note.starts_with(crate::source::NOT_COVERED));

    let mut budgets =
        card.map_or_else(|| slurm_limits(&data.facts, question, covered.end.max(1)), |card| card.budgets.clone());
    budgets.iter_mut().for_each(|budget| budget.span.start = start_of(budget));
    let has_budgets = !budgets.is_empty();
    budgets.retain(|budget| {
        filters.has_account(&data.facts, &budget.cluster, &budget.account, horizon)
            && (budget.cluster.is_empty() || filters.has_cluster(&budget.cluster))
    });
    let zone = &question.calendar.zone;
    let mut document =
        Document::new("budget", format!("Budgets from {}", card.map_or("Slurm's GrpTRESMins", |card| &card.file)));
    document.subtitles.push(format!("Allocated time up to {} ({})", zone.plain(covered.end), zone.name()));
    document.about = vec![("end", zone.rfc3339(covered.end)), ("timezone", zone.name().to_owned())];
    document.notes.clone_from(&data.notes);

    let (mut rows, mut spenders, mut overview) = (Vec::new(), Vec::new(), Overview::default());
    let lacks_tree = notes::lacks_tree(&data);
    for budget in &budgets {
        let window = budget.span.clip(data.window);
        let standing = Standing::of(budget, &data, pricing, window, window.clip(covered))?;
        let gaps: Vec<String> = data
            .missing(window)
            .into_iter()
            .filter(|gap| gap.start > 0 && gap.start < covered.end)
            .map(|gap| zone.plain_span(gap))
            .collect();
        document.notes.extend((!gaps.is_empty()).then(|| {
            format!(
                "More of the budget of {} may be spent: {} does not cover {}.",
                budget.account,
                data.origin,
                gaps.join(", ")
            )
        }));
        let trees = data.facts.all().flat_map(|cluster| cluster.accounts.values());
        let own: Vec<_> =
            trees.flat_map(|tree| &tree.associations).filter(|row| row.account == budget.account).collect();
        let is_listed = !own.is_empty();
        document.notes.extend((standing.by_user.is_empty() && !is_listed).then(|| {
            format!(
                "No association, and no job in its budget's time, has the account {:?}. Check its spelling.",
                budget.account
            )
        }));
        document.has_finding |= standing.spent > standing.limit;
        // An account with neither users nor jobs of its own may be the parent of any.
        let is_unknown =
            lacks_tree && is_listed && standing.by_user.is_empty() && own.iter().all(|row| row.user.is_empty());
        rows.push(standing.row(budget, question, is_unknown));
        if !is_unknown {
            spenders.extend(standing.spenders(budget));
            standing.add_to(budget, &mut overview);
        }
    }
    document.notes.extend(budgets.is_empty().then(|| match has_budgets {
        true => "No budget is of these accounts and clusters, or of an account below them.".to_owned(),
        false => "No budgets: give a rate card that has [[budget]], or set GrpTRESMins with sacctmgr.".to_owned(),
    }));
    document.notes.extend((lacks_tree && budgets.iter().any(|budget| budget.user.is_empty())).then(|| {
        "The account tree is unknown, so sub-accounts are not counted. Add `sacctmgr -P show assoc tree`.".to_owned()
    }));
    document.notes.extend((card.is_none() && !budgets.is_empty()).then(|| "Slurm enforces GrpTRESMins on usage that decays and that a QOS may scale, so it can allow more than is left here.".to_owned()));

    let (money, time) = (|name| Column::named(name, Kind::Money), |name| Column::named(name, Kind::Time));
    let mut columns = Vec::from(["account", "user", "unit"].map(Column::text));
    columns.extend([
        time("from"),
        time("until"),
        money("limit"),
        money("spent"),
        money("left"),
        Column::named("percent", Kind::Percent),
        time("runs_out"),
        Column::text("status"),
    ]);
    document.table(Table::new(columns, rows));
    if !spenders.is_empty() {
        document.heading("By whom");
    }
    let columns = vec![
        Column::text("account"),
        Column::text("user"),
        Column::text("unit"),
        money("spent"),
        Column::named("percent", Kind::Percent),
    ];
    document.table(Table { name: "users", ..Table::new(columns, spenders) });
    document.overview = Some(overview);
    Ok(document)
}

/// Slurm's limits run from the last reset of usage, unless the question gives a start.
fn slurm_limits(facts: &Facts, question: &Question, horizon: Time) -> Vec<Budget> {
    let resets = [
        ("daily", Every::Day),
        ("weekly", Every::Week),
        ("monthly", Every::Month),
        ("quarterly", Every::Quarter),
        ("yearly", Every::Year),
    ];
    let calendar = crate::model::Calendar { week_start: jiff::civil::Weekday::Sunday, ..question.calendar.clone() };
    let mut budgets = Vec::new();
    for (name, cluster) in &facts.clusters {
        let reset = resets.iter().find(|(word, _)| {
            cluster.settings.latest().is_some_and(|settings| settings.lists("PriorityUsageResetPeriod", word))
        });
        let span = reset
            .filter(|_| question.start.is_none())
            .map_or(Span::ALWAYS, |&(_, every)| calendar.period(every, horizon - 1));
        for association in
            cluster.accounts.latest().iter().flat_map(|accounts| &accounts.associations).filter(|row| !row.deleted)
        {
            budgets.extend(association.minutes.iter().map(|(resource, minutes)| Budget {
                account: association.account.clone(),
                user: association.user.clone(),
                cluster: name.clone(),
                partition: association.partition.clone(),
                span,
                limit: Limit::Hours(resource.clone(), Decimal::from(minutes) / Decimal::from(60 * resource.scale())),
            }));
        }
    }
    budgets
}

struct Standing {
    unit: String,
    decimals: u32,
    limit: Decimal,
    spent: Decimal,
    by_user: Vec<(String, Decimal)>,
    runs_out: Option<Time>,
}

impl Standing {
    /// `known` is the part of `window` for which the source has runs.
    fn of(
        budget: &Budget,
        data: &Data,
        pricing: Option<Pricing>,
        window: Span,
        known: Span,
    ) -> Result<Standing, Error> {
        let list = |name: &String| Vec::from_iter((!name.is_empty()).then(|| name.clone()));
        let filters = Filters {
            accounts: list(&budget.account),
            users: list(&budget.user),
            clusters: list(&budget.cluster),
            partitions: list(&budget.partition),
            ..Filters::default()
        };
        let spending = |window: Span| match (&budget.limit, pricing) {
            (Limit::Hours(resource, _), _) => hours(resource, data, &filters, window),
            (Limit::Money(_), pricing) => {
                money(Pricing { filters: &filters, ..pricing.expect("money comes from a rate card") }, data, window)
            }
        };
        let (unit, decimals, limit) = match (&budget.limit, pricing) {
            (Limit::Money(limit), Some(pricing)) => (pricing.card.currency.clone(), pricing.card.decimals, *limit),
            (Limit::Hours(resource, limit), _) => {
                (format!("{resource}{} hours", if resource.is_memory() { " GiB" } else { "" }), 2, *limit)
            }
            (Limit::Money(_), None) => unreachable!("money comes from a rate card"),
        };
        let unit = if budget.partition.is_empty() { unit } else { format!("{unit} in {}", budget.partition) };
        let mut by_user = Vec::from_iter(spending(window)?);
        by_user.sort_by_key(|&(_, spent)| std::cmp::Reverse(spent));
        let spent: Decimal = by_user.iter().map(|(_, spent)| spent).sum();
        let recent = Span::new(known.start.max(known.end.saturating_sub(RECENT)), known.end);
        // Credits and idle reservations are nobody's, and do not tell how fast jobs spend.
        let lately: Decimal =
            spending(recent)?.iter().filter(|(user, _)| !user.is_empty()).map(|(_, spent)| spent).sum();
        let seconds = (limit - spent)
            .checked_div(lately)
            .and_then(|times| u32::try_from(times.checked_mul(recent.seconds().into())?.trunc()).ok());
        let runs_out = seconds
            .and_then(|seconds| known.end.checked_add(seconds))
            .filter(|_| spent <= limit && known.end < budget.span.end);
        Ok(Standing { unit, decimals, limit, spent, by_user, runs_out })
    }

    fn rounded(&self, amount: Decimal) -> Decimal {
        let mut amount = amount;
        amount.rescale(self.decimals);
        amount
    }

    fn percent(&self, amount: Decimal) -> Option<f64> {
        Cell::Money(amount.checked_div(self.limit)?).number(Kind::Money).map(|part| part * 100.0)
    }

    fn row(&self, budget: &Budget, question: &Question, is_unknown: bool) -> Row {
        let date = |time: Time| {
            (time != 0 && time != Time::MAX).then(|| question.calendar.zone.civil(time).date().to_string())
        };
        let status = match self.runs_out {
            _ if self.spent > self.limit => "exceeded",
            Some(time) if time < budget.span.end && budget.span.end != Time::MAX => "runs out early",
            _ => "within limit",
        };
        let (limit, spent) = (self.rounded(self.limit), self.rounded(self.spent));
        let names = row![
            budget.account.clone(),
            budget.user.clone(),
            self.unit.clone(),
            date(budget.span.start),
            date(budget.span.end)
        ];
        let figures = match is_unknown {
            true => row![limit, Cell::Empty, Cell::Empty, Cell::Empty, Cell::Empty, "unknown"],
            false => row![
                limit,
                spent,
                self.rounded(limit - spent),
                self.percent(self.spent),
                self.runs_out.and_then(date),
                status
            ],
        };
        [names, figures].concat()
    }

    fn spenders(&self, budget: &Budget) -> Vec<Row> {
        let row = |(user, spent): &(String, Decimal)| {
            let user = if user.is_empty() { "(credits and idle reservations)" } else { user };
            row![budget.account.clone(), user.to_owned(), self.unit.clone(), self.rounded(*spent), self.percent(*spent)]
        };
        self.by_user.iter().filter(|(_, spent)| !spent.is_zero()).map(row).collect()
    }

    fn add_to(&self, budget: &Budget, overview: &mut Overview) {
        const SHOWN: usize = 8;
        if overview.headlines.len() < SHOWN {
            let text = |amount| number::with_commas(&self.rounded(amount).to_string());
            let percent = self.percent(self.spent).map_or(String::new(), |percent| format!("{percent:.1}%"));
            overview.headlines.push(Headline::new(
                &budget.account,
                percent,
                format!("{} of {} {}", text(self.spent), text(self.limit), self.unit),
            ));
            let bars = self
                .by_user
                .iter()
                .filter(|(user, _)| !user.is_empty())
                .filter_map(|(user, spent)| Some((user.clone(), Cell::Money(*spent).number(Kind::Money)?)));
            overview.rankings.push(Ranking::top(
                format!("Top users of {}, in {}", budget.account, self.unit),
                None,
                bars.collect(),
            ));
        }
    }
}

fn hours(
    resource: &Resource,
    data: &Data,
    filters: &Filters,
    window: Span,
) -> Result<BTreeMap<String, Decimal>, Error> {
    data.check_recorded(resource)?;
    let meter = Counts { resources: vec![resource.clone()], bounds: false };
    let spent = |row: &usage::Total| match row.figures.is_unknown(0) {
        true => Err(data.lacking(Field::Tres).into()),
        false => {
            let seconds = Decimal::try_from_i128_with_scale(row.figures.sum(0), 0).unwrap_or(Decimal::MAX);
            Ok((data.names.text(Field::User, row.key[0]), seconds / Decimal::from(3600 * resource.scale())))
        }
    };
    Plan::new(&meter, &[Field::User], filters)
        .run(data, &Periods::cut_at(window, []))?
        .rows
        .iter()
        .map(|row| spent(&row))
        .collect()
}

/// What belongs to no user is under the empty name.
fn money(pricing: Pricing, data: &Data, window: Span) -> Result<BTreeMap<String, Decimal>, Error> {
    let mut spent: BTreeMap<String, Decimal> = BTreeMap::new();
    for part in pricing.lines(data, window, pricing.card)?.0.into_iter().flat_map(|line| line.parts) {
        *spent.entry(part.user).or_default() += part.amount;
    }
    Ok(spent)
}
