//! sacctmgr's lists of associations, events, reservations, QOS and resources.

use super::clock::Clock;
use super::input::Input;
use super::table::{self, Cells, Doubt, Layout, OddRow, Row};
use super::{DateOrder, Error, Fault, Problem, values};
use crate::model::accounts::Association;
use crate::model::facts::{Event, Reservation};
use crate::model::{Facts, Resources, Span, Time, Zone, hostlist};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    Associations,
    Events,
    Reservations,
    Qos,
    Resources,
}

impl List {
    /// The list that has these columns.
    pub fn with(layout: &Layout) -> Option<List> {
        let has = |name| layout.has(name);
        let of_jobs =
            ["jobid", "jobidraw", "jobname", "submit", "alloctres", "alloccpus", "ncpus", "elapsed", "elapsedraw"];
        match (has("timestart") || (has("start") && has("tres")), has("name")) {
            _ if layout.find(&of_jobs).is_some() => None,
            (true, true) => Some(List::Reservations),
            (true, false) if layout.find(&["flags", "assocs", "associations"]).is_some() => Some(List::Reservations),
            (true, false) => Some(List::Events),
            (false, true) if has("usagefactor") => Some(List::Qos),
            (false, true) if has("type") => Some(List::Resources),
            _ if has("account") && !has("start") && !has("end") => Some(List::Associations),
            _ => None,
        }
    }
}

pub fn read(
    list: List,
    input: Input,
    layout: &Layout,
    (zone, order): (&Zone, Option<DateOrder>),
) -> Result<Facts, Error> {
    let file = input.name.clone();
    let mut cells = Cells::default();
    let text = input.text()?;
    cells.bytes.extend(text.split_inclusive('\n').skip(layout.body.1).flat_map(str::bytes));
    table::split(layout, &mut cells);
    let located = |fault: Fault| Fault { line: fault.line + layout.body.1, ..fault }.in_file(&file);
    if !cells.faults.is_empty() {
        return Err(located(cells.faults.swap_remove(0)));
    }
    let dates = cells
        .rows
        .iter()
        .flat_map(|&row| layout.columns_of(super::columns::Kind::Time).map(move |column| (row, column)));
    let order =
        order.or_else(|| dates.into_iter().find_map(|(row, column)| DateOrder::shown_by(cells.get(row, column))));
    let mut reader = Reader { facts: Facts::default(), clock: Clock::new(zone.clone(), order), ancestors: Vec::new() };
    for &row in cells.rows.iter().filter(|&&row| !matches!(table::odd_row(layout, &cells, row), OddRow::Noise)) {
        reader.add(list, &Entry { layout, cells: &cells, row }).map_err(located)?;
    }
    Ok(reader.facts)
}

struct Entry<'a> {
    layout: &'a Layout,
    cells: &'a Cells,
    row: Row,
}

impl Entry<'_> {
    /// Reads the cell in the first of these columns. A missing column reads as empty.
    fn read<T>(&self, names: &[&str], read: impl FnOnce(&str) -> Result<T, Problem>) -> Result<T, Fault> {
        let column = self.layout.find(names);
        let cell = column.map_or(&b""[..], |column| self.cells.get(self.row, column));
        table::text(cell).and_then(|text| read(&text)).map_err(|problem| {
            let problem = if matches!(problem, Problem::Cut) { Problem::CutInList } else { problem };
            let title = column.map_or(names[0], |column| &self.layout.titles[column]);
            Fault::new(self.row.line as usize, title, Doubt::of(cell).1, problem)
        })
    }

    fn require(&self, names: &[&str], title: &str) -> Result<(), Fault> {
        match self.layout.find(names) {
            Some(_) => Ok(()),
            None => Err(Fault::new(self.row.line as usize, "", title.as_bytes(), Problem::NoColumn)),
        }
    }

    fn text(&self, names: &[&str]) -> Result<String, Fault> {
        self.read(names, |text| Ok(text.to_owned()))
    }

    fn resources(&self, names: &[&str]) -> Result<Resources, Fault> {
        self.read(names, |text| Ok(Resources::parse(text)?))
    }

    fn hosts(&self, names: &[&str]) -> Result<String, Fault> {
        self.read(names, |text| Ok(if hostlist::count(text)? == 0 { "" } else { text }.to_owned()))
    }

    fn id(&self) -> Result<Option<u32>, Fault> {
        self.read(&["id"], |text| (!text.is_empty()).then(|| values::count(text.as_bytes())).transpose())
    }
}

struct Reader {
    facts: Facts,
    clock: Clock,
    /// The accounts above the current one, in a list that `Tree` indented.
    ancestors: Vec<String>,
}

impl Reader {
    fn add(&mut self, list: List, entry: &Entry) -> Result<(), Fault> {
        let cluster = entry.text(&["cluster"])?.to_lowercase();
        match list {
            List::Associations => self.add_association(&cluster, entry)?,
            List::Events => {
                let event = Event {
                    node: entry.text(&["nodename"])?,
                    span: self.span(entry)?,
                    state: entry.text(&["state"]).unwrap_or_else(|_| "DOWN".to_owned()).to_uppercase(),
                    resources: entry.resources(&["tres"])?,
                    nodes: entry.hosts(&["clusternodes"])?,
                    reason: entry.text(&["reason"]).unwrap_or_default(),
                };
                // Without it, a node's outage would pass for the whole cluster's.
                if !event.is_registration() {
                    entry.require(&["nodename"], "NodeName")?;
                }
                self.facts.of_mut(&cluster).events.push(event);
            }
            List::Reservations => {
                let ids = |list: &str| {
                    list.split(',')
                        .filter(|id| !id.is_empty())
                        .map(|id| id.trim().parse().map_err(|_| Problem::Number))
                        .collect()
                };
                entry.require(&["name"], "Name")?;
                let reservation = Reservation {
                    name: entry.text(&["name"])?,
                    span: self.span(entry)?,
                    id: entry.id()?.unwrap_or(0),
                    nodes: entry.hosts(&["nodename", "nodenames", "nodes"])?,
                    flags: entry.text(&["flags"])?.to_uppercase(),
                    resources: entry.resources(&["tres"])?,
                    associations: entry.read(&["assocs", "associations"], ids)?,
                    accounts: Vec::new(),
                    users: Vec::new(),
                };
                self.facts.of_mut(&cluster).reservations.push(reservation);
            }
            List::Qos => {
                let factor = |text: &str| {
                    if text.is_empty() {
                        Ok(1.into())
                    } else {
                        text.replace(',', ".").parse().map_err(|_| Problem::Decimal)
                    }
                };
                let factor: rust_decimal::Decimal = entry.read(&["usagefactor"], factor)?;
                self.facts
                    .of_mut(&cluster)
                    .qos
                    .edit()
                    .insert(entry.text(&["name"])?.to_lowercase(), factor.normalize());
            }
            List::Resources => {
                let name = [entry.text(&["type"])?, entry.text(&["name"])?].join("/");
                let tracked = self.facts.of_mut(&cluster).settings.edit().0.entry("dbd.tres".to_owned()).or_default();
                tracked.extend([if tracked.is_empty() { "" } else { "," }, name.trim_end_matches('/')]);
            }
        }
        Ok(())
    }

    fn add_association(&mut self, cluster: &str, entry: &Entry) -> Result<(), Fault> {
        let association = Association {
            account: entry.text(&["account"])?.to_lowercase(),
            user: entry.text(&["user"])?,
            partition: entry.text(&["partition"])?,
            id: entry.id()?,
            deleted: false,
            minutes: entry.resources(&["grptresmins"])?,
        };
        let accounts = self.facts.of_mut(cluster).accounts.edit();
        if association.user.is_empty() {
            let cell = entry.layout.find(&["account"]).map_or(&b""[..], |column| entry.cells.get(entry.row, column));
            let is_left_aligned = matches!(entry.layout.syntax, table::Syntax::Delimited(_)) || cell.ends_with(b" ");
            self.ancestors.truncate(if is_left_aligned { cell.len() - cell.trim_ascii_start().len() } else { 0 });
            let named =
                Some(entry.text(&["parentname", "parname"])?.to_lowercase()).filter(|parent| !parent.is_empty());
            let indented = self
                .ancestors
                .last()
                .filter(|_| self.ancestors[0] == "root" && entry.layout.find(&["parentname", "parname"]).is_none());
            accounts.parents.extend(named.or(indented.cloned()).map(|parent| (association.account.clone(), parent)));
            self.ancestors.push(association.account.clone());
        }
        accounts.associations.insert(association);
        Ok(())
    }

    fn span(&mut self, entry: &Entry) -> Result<Span, Fault> {
        let start = entry.read(&["timestart", "start"], |text| {
            Some(self.clock.read(text.as_bytes())?.time()).filter(|&time| time != 0).ok_or(Problem::Time)
        })?;
        entry.require(&["timeend", "end"], "End")?;
        let end = entry.read(&["timeend", "end"], |text| Ok(self.clock.read(text.as_bytes())?.time()))?;
        Ok(Span::new(start, if end == 0 { Time::MAX } else { end }))
    }
}
