//! SizesByAccount.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{self, CLUSTER, Field};
use super::{Context, Entry, Sheet, figure};
use crate::model::accounts::ROOT;
use crate::model::{Resource, Time};
use crate::query::sreport::{NO_ACCOUNT, Rows, TimeFormat};
use crate::reports::Error;
use crate::rollup::{self, Size};

pub fn sizes(context: &Context) -> Result<Sheet, Error> {
    let request = context.request;
    if context.rollup.resources.len() > 1 {
        return Err(
            crate::query::Error::Conflict("as in sreport, a job report is of one resource. Give -T only one").into()
        );
    }
    let fields = fields::choose(context, &[("Account", 1, "Account", 9), CLUSTER], &["Cluster", "Account"])?;
    let sizes = rollup::sizes(&context.rollup)?;
    let sizes: Vec<(String, &Size)> = sizes.iter().filter_map(|size| Some((row_of(context, size)?, size))).collect();
    let (starts, headings) = bins(context, sizes.iter().map(|(_, size)| size.cpus).collect());

    // For each cluster and row, the records and the seconds in each bin.
    let mut rows: BTreeMap<(&str, &str), Vec<[i128; 2]>> = BTreeMap::new();
    for (account, size) in &sizes {
        let sums = rows.entry((&size.cluster, account)).or_insert_with(|| vec![[0, 0]; starts.len()]);
        let sum = &mut sums[starts.partition_point(|&start| start <= size.cpus) - 1];
        *sum = [sum[0] + size.records, sum[1] + size.seconds];
    }

    let mut sheet = Sheet {
        banner: vec![context.title("Job Sizes", true)],
        columns: fields::columns(&fields, |_| 0),
        ..Sheet::default()
    };
    sheet.banner.extend(request.tres.as_ref().map(|_| format!("TRES type is {}", context.rollup.resources[0].name())));
    sheet.banner.push(match request.counts_jobs {
        true => "Units are in number of jobs ran".to_owned(),
        false => format!("Time reported in {}", request.time_format.name()),
    });
    let width = if request.time_format.is_double() { 20 } else { 13 };
    sheet.columns.extend(headings.into_iter().map(|heading| (heading, width)));
    sheet.columns.extend([("Total Count".to_owned(), 11), ("% of cluster".to_owned(), 12)]);

    let which = usize::from(!request.counts_jobs);
    let sum = |bins: &Vec<[i128; 2]>| bins.iter().map(|bin| bin[which]).sum::<i128>();
    for (&(cluster, account), bins) in &rows {
        let of_cluster = rows.iter().filter(|((other, _), _)| *other == cluster).map(|(_, bins)| sum(bins)).sum();
        let amount = |amount: i128| match request.counts_jobs {
            true => Entry::Whole(amount.to_string()),
            false => context.figure(amount, sum(bins)),
        };
        let name = |field: &Field| Entry::Text(if field.heading == "Cluster" { cluster } else { account }.to_owned());
        let share = Entry::Text(figure(TimeFormat { unit: None, has_percent: true }, sum(bins), of_cluster));
        let figures = bins.iter().map(|bin| amount(bin[which])).chain([amount(sum(bins)), share]);
        sheet.rows.push(fields.iter().map(name).chain(figures).collect());
    }
    Ok(sheet)
}

/// The account under which these jobs are shown, if they are.
fn row_of(context: &Context, size: &Size) -> Option<String> {
    let (request, asked) = (context.request, &context.request.filters.accounts);
    let cluster = context.rollup.data.facts.of(&size.cluster);
    let mut lineage = cluster.lineage(&size.account, Time::MAX);
    lineage.insert(0, ROOT.to_owned());
    let top = if asked.is_empty() { Some(0) } else { lineage.iter().position(|account| asked.contains(account)) };
    let is_asked = asked.is_empty() || asked.contains(&size.account);
    // A job with no association has no place in the tree, so it counts only in a row of its account's own name.
    let exists = || {
        !size.account.is_empty()
            && (cluster.accounts.is_unknown()
                || cluster
                    .accounts
                    .values()
                    .flat_map(|accounts| &accounts.associations)
                    .any(|row| row.account == size.account))
    };
    match request.rows {
        Rows::Flat => is_asked.then(|| if size.account.is_empty() { NO_ACCOUNT } else { &size.account }.to_owned()),
        Rows::Asked if !size.has_association => (is_asked && exists()).then(|| size.account.clone()),
        Rows::Children if !size.has_association => {
            (lineage.len() == top? + 2 && exists()).then(|| size.account.clone())
        }
        Rows::Asked => lineage.get(top?).cloned(),
        Rows::Children => lineage.get(top? + 1).or(lineage.last()).cloned(),
    }
}

/// Where each bin begins, and its heading.
fn bins(context: &Context, sizes: BTreeSet<u64>) -> (Vec<u64>, Vec<String>) {
    let word = if context.rollup.resources[0] == Resource::CPU { "CPUs" } else { "TRES" };
    let Some(edges) = &context.request.grouping else {
        return sizes.into_iter().map(|size| (size, format!("{size} {word}"))).unzip();
    };
    let starts = [&[0], &edges[..]].concat();
    let heading = |(index, start): (usize, &u64)| match edges.get(index) {
        Some(next) => format!("{start}-{} {word}", next - 1),
        None => format!(">= {start} {word}"),
    };
    let headings = starts.iter().enumerate().map(heading).collect();
    (starts, headings)
}
