//! What holds for any runs.

use proptest::prelude::*;

use crate::invented::{self, DAY, HEADER, MARCH, NODES, runs};
use crate::support::{Dice, Place, cases, records, sum};

fn totals(csv: &str) -> (i128, i128) {
    (sum(csv, "cpu_seconds"), sum(csv, "gpu_seconds"))
}

fn place(runs: &[invented::Run]) -> Place {
    let place = Place::with("in/jobs", invented::export(runs));
    place.write("in/slurm.conf", NODES);
    place
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn any_split_sums_to_the_whole(runs in runs(), from in 0..20 * DAY, length in 1..30 * DAY, seed: u64) {
        let (place, mut dice, from) = (place(&runs), Dice::new(seed), MARCH + from);
        let whole = invented::seconds(&runs, from, from + length);
        let zone = dice.pick(&["UTC", "Europe/Berlin", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"]);
        let question = format!("-i in --tres cpu,gpu --timezone {zone} -S uts{from} -E uts{}", from + length);
        for by in ["user", "account,partition", "node", "gpu-type", "node,gpu-type,user", "job", "size,state"] {
            let every = dice.pick(&["", "--every hour", "--every day", "--every week", "--every month"]);
            let top = dice.pick(&["", "--top 2"]);
            prop_assert_eq!(totals(&place.csv(&format!("{question} --by {by} {every} {top}"))), whole, "{} {}", by, every);
        }
        for halves in [["-u u0", "-u u1,u2,u3"], ["-A a0", "-A a1"], ["-r p0", "-r p1"], ["-N n[1,4]", "-N n[2-3]"]] {
            let [a, b] = halves.map(|filter| totals(&place.csv(&format!("{question} {filter}"))));
            prop_assert_eq!((a.0 + b.0, a.1 + b.1), whole, "{:?}", halves);
        }
    }

    #[test]
    fn order_and_repetition_change_nothing(runs in runs(), seed: u64) {
        let (place, mut dice) = (place(&runs), Dice::new(seed));
        let mut lines: Vec<String> = runs.iter().enumerate().flat_map(|(id, run)| vec![run.line(id); dice.pick(&[1, 1, 2, 3])]).collect();
        // Each job was also seen while it ran.
        lines.extend(runs.iter().enumerate().map(|(id, run)| {
            run.line(id).replace("COMPLETED", "RUNNING").replace(&format!("|{}|{}|n", run.end, run.suspended), "|Unknown|0|n")
        }));
        dice.0.shuffle(&mut lines);
        let (first, second) = lines.split_at(dice.0.usize(..=lines.len()));
        place.write("a", HEADER.to_owned() + &first.concat());
        place.write("b", HEADER.to_owned() + &second.concat());
        let question = "--by job --every week --period 2026 --tres cpu,gpu --with jobs";
        let clean = place.csv(&format!("-i in/jobs {question}"));
        prop_assert_eq!(&place.csv(&format!("-i a -i b {question}")), &clean);
        for file in dice.pick(&[["a", "b", "a"], ["b", "a", "b"]]) {
            place.run(&format!("import --ledger ledger {file}")).ok();
        }
        prop_assert_eq!(&place.csv(&format!("--ledger ledger {question}")), &clean);
    }

    #[test]
    fn shares_sum_to_the_run_and_lie_within_their_bounds(runs in runs()) {
        let csv = place(&runs).csv("-i in --by job,node --tres cpu,gpu --bounds --period 2026");
        for (id, run) in runs.iter().enumerate() {
            let own: Vec<_> = records(&csv).into_iter().filter(|row| row["job"] == (id + 1).to_string()).collect();
            let total = |column: &str| own.iter().map(|row| row[column].parse::<i128>().unwrap()).sum::<i128>();
            prop_assert_eq!((total("cpu_seconds"), total("gpu_seconds")), run.seconds(0, u32::MAX));
            for row in &own {
                let figures = ["gpu_seconds_min", "gpu_seconds", "gpu_seconds_max"].map(|column| row[column].parse::<i128>().unwrap());
                prop_assert!(figures.is_sorted(), "{:?}", row);
            }
        }
    }

    #[test]
    fn the_parts_sum_to_capacity_plus_overcommitment(runs in runs(), seed: u64) {
        let (place, mut dice) = (place(&runs), Dice::new(seed));
        let mut stretch = || {
            let start = MARCH + dice.0.u32(..30 * DAY);
            format!("{start}|{}", start + dice.0.u32(1..9 * DAY))
        };
        place.write("in/events", format!("Cluster|NodeName|TimeStart|TimeEnd|State|TRES\nc|n2|{}|DOWN|cpu=16\n", stretch()));
        let reserved = format!("c|1|whole|{}|n[1-2]||cpu=32\nc|2|part|{}|n2||cpu=4\nc|3|work|{}|n[2-3]|MAINT|cpu=24\n", stretch(), stretch(), stretch());
        place.write("in/reservations", format!("Cluster|ID|Name|TimeStart|TimeEnd|NodeName|Flags|TRES\n{reserved}"));
        for by in ["cluster", "node", "partition"] {
            let csv = place.csv(&format!("utilization -i in --by {by} --every week --period 2026-03 --tres cpu"));
            for row in records(&csv) {
                let parts = ["allocated", "used_by_others", "down", "reserved_idle", "idle", "capacity", "overcommitted"];
                let parts = parts.map(|part| row[&format!("{part}_seconds")].parse::<u64>().unwrap());
                prop_assert_eq!(parts[..5].iter().sum::<u64>(), parts[5] + parts[6]);
            }
            prop_assert_eq!(sum(&csv, "capacity_seconds"), i128::from(48 * 31 * DAY));
            prop_assert_eq!(sum(&csv, "allocated_seconds"), invented::seconds(&runs, MARCH, MARCH + 31 * DAY).0);
        }
    }

    #[test]
    fn a_change_of_price_splits_a_job_there_and_lines_sum_to_the_total(runs in runs(), day in 2..31u32, cents in 1..999i128) {
        let (place, change, end) = (place(&runs), MARCH + (day - 1) * DAY, MARCH + 31 * DAY);
        let price = |resource: &str, rest: &str| format!("[[price]]\nresource = '{resource}'\nper_hour = {rest}\n");
        let later = format!("{}\nfrom = 2026-03-{day:02}", cents as f64 / 100.0);
        place.write("rates", ["currency = 'EUR'\n".to_owned(), price("gpu", "0"), price("cpu", "0.07"), price("cpu", &later)].concat());
        place.run("import --ledger ledger --period 2026 in").ok();
        let invoice = |more: &str| place.run(&format!("invoice --ledger ledger --rates rates --period 2026-03 {more}")).ok();
        let due = |account: u32| {
            let own: Vec<_> = runs.iter().filter(|run| run.user / 2 == account).cloned().collect();
            (invented::seconds(&own, MARCH, change).0 * 7 + 1800) / 3600 + (invented::seconds(&own, change, end).0 * cents + 1800) / 3600
        };
        prop_assert_eq!(sum(&invoice("--format csv"), "amount"), due(0) + due(1));
        prop_assert_eq!(sum(&invoice("--format csv --detail job"), "amount"), due(0) + due(1));
        let json: serde_json::Value = serde_json::from_str(&invoice("--format json")).unwrap();
        prop_assert_eq!((json["totals"][0]["amount"].as_f64().unwrap() * 100.0).round() as i128, due(0) + due(1));
    }
}
