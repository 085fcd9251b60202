//! The formula behind one figure.

use super::{Part, number};
use crate::model::Span;
use crate::query::sreport::Kind;
use crate::reports::number::whole;
use crate::slurm::sreport::{Figure, Row};

/// What each column of `cluster Utilization` holds.
const COLUMNS: [(&str, &str); 9] = [
    ("allocated", "count x time of jobs outside reservations, plus whole reservations, used or not"),
    ("down", "count x time of nodes that were down or drained"),
    ("plnd down", "count x time of MAINT reservations and of nodes that were powered down"),
    ("planned", "requested CPUs x the time that eligible jobs waited, as far as CPUs were free"),
    ("reserved", "requested CPUs x the time that eligible jobs waited, as far as CPUs were free"),
    ("over comm", "the part of the waiting jobs' CPU time for which no CPUs were free"),
    ("idle", "Reported - Allocated - Down - PLND Down - Planned"),
    ("reported", "the cluster's count x the window, whether its nodes were up or not"),
    ("tres count", "the mean of the cluster's count over the hours, days or months that were read"),
];

/// The division behind a printed percentage, if the figures that it is made of are printed too.
fn share(part: Option<i128>, total: Option<i128>, figure: &Figure) -> Option<String> {
    let (part, total) = (part?, total.filter(|&total| total > 0)?);
    let percent = part as f64 / total as f64 * 100.0;
    let fits = figure.percent.is_none_or(|printed| (percent * 100.0 - printed as f64).abs() <= 0.5);
    let aside = if fits { "" } else { ", from figures that are rounded or not all here" };
    Some(format!("{} / {} x 100 = {percent:.2}%{aside}", whole(part), whole(total)))
}

/// What a row of a job report has in all sizes.
fn of_all_sizes(row: &Row) -> Option<i128> {
    let sizes = row.figures.iter().filter(|figure| !figure.is("total count") && !figure.is("% of cluster"));
    sizes.map(|figure| figure.amount).sum()
}

impl Part<'_> {
    pub fn formula(&self, row: &Row, figure: &Figure) -> String {
        let (meaning, worked) = match self.report.kind {
            _ if figure.amount.is_none() && figure.percent.is_none() => {
                (Some("cut off by the width of its column; sreport -P prints it whole"), None)
            }
            _ if figure.is("energy") => (Some("the joules that Slurm gathered, divided like a time by the unit"), None),
            Kind::SizesByAccount => self.of_sizes(row, figure),
            Kind::ReservationUtilization => self.of_reservation(row, figure),
            kind => {
                let column = COLUMNS.iter().find(|(heading, _)| kind == Kind::Utilization && figure.is(heading));
                (column.map(|&(_, meaning)| meaning), self.of_capacity(figure))
            }
        };
        let parts: Vec<&str> = meaning.into_iter().chain(worked.as_deref()).collect();
        if parts.is_empty() { "too small a share to tell the cluster's size".to_owned() } else { parts.join("; ") }
    }

    fn of_sizes(&self, row: &Row, figure: &Figure) -> (Option<&'static str>, Option<String>) {
        if figure.is("% of cluster") {
            let all = self.rows.iter().map(|row| of_all_sizes(row)).sum();
            (Some("this row's share of the listed jobs, not of the cluster"), share(of_all_sizes(row), all, figure))
        } else if figure.is("total count") {
            (Some("the sum of the row"), None)
        } else {
            let share = figure.percent.and_then(|_| share(figure.amount, of_all_sizes(row), figure));
            (Some("the jobs of this size"), share.map(|share| format!("of the row, {share}")))
        }
    }

    fn of_reservation(&self, row: &Row, figure: &Figure) -> (Option<&'static str>, Option<String>) {
        let meaning = match figure {
            _ if figure.is("tres count") => return (Some("how many the reservation holds"), None),
            _ if figure.is("idle") => "the rest of the reservation, with its future",
            _ if figure.is("allocated") => "its jobs' count x time inside the reservation",
            _ => return (Some("as the reservation's record has it"), None),
        };
        let total: Option<i128> = ["allocated", "idle"].into_iter().map(|heading| row.figure(heading)?.amount).sum();
        let time = |heading| row.name(heading).parse().ok().map(|civil| self.zone.instant(civil));
        let seconds = time("start").zip(time("end")).map(|(start, end)| Span::new(start, end).seconds());
        let held = total.zip(seconds.filter(|&seconds| seconds > 0)).map_or(String::new(), |(total, seconds)| {
            let length = f64::from(seconds) / self.unit().seconds() as f64;
            let (count, name) = (number((total as f64 / length).round()), self.resource().name());
            format!(" (about {count} {name} x {} {})", number(length), self.unit().name())
        });
        (Some(meaning), share(figure.amount, total, figure).map(|share| share + &held))
    }

    fn of_capacity(&self, figure: &Figure) -> Option<String> {
        match (figure.amount, figure.percent) {
            (_, Some(_)) if figure.is("reported") => Some(
                "its percentage is of TresCount x the window, which differs if the size changed or hours are missing"
                    .to_owned(),
            ),
            _ if figure.is("tres count") || figure.is("reported") => None,
            (Some(amount), Some(percent)) => self.division(amount, percent),
            (Some(amount), None) => Some(format!(
                "{} / {} {} = {} {} held on average",
                whole(amount),
                number(self.length()),
                self.unit().name(),
                number(amount as f64 / self.length()),
                self.resource().name()
            )),
            (None, _) => Some("time / the cluster's Reported time x 100".to_owned()),
        }
    }

    /// The division that gives `percent`, with an amount before rounding if the printed one does not.
    fn division(&self, amount: i128, percent: i128) -> Option<String> {
        let count = self
            .whole_counts()
            .map(|(_, most)| most)
            .or(self.counts.filter(|(low, high)| low <= high).map(|(low, high)| low.midpoint(high)))?;
        let (total, amount, percent) = (count * self.length(), amount as f64, percent as f64 / 100.0);
        let fits = format!("{:.2}", amount / total * 100.0) == format!("{percent:.2}");
        let low = (amount - self.rounding()).max((percent - 0.005) * total / 100.0);
        let high = (amount + self.rounding()).min((percent + 0.005) * total / 100.0);
        let used = if fits { amount } else { low.midpoint(high) };
        let aside = if fits {
            String::new()
        } else {
            format!(" ({} is rounded from between {} and {})", number(amount), number(low), number(high))
        };
        Some(format!("{} / {} x 100 = {percent:.2}%{aside}", number(used), number(total)))
    }
}
