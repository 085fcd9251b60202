//! No input makes a reader panic, and input past a limit is refused in little memory.

use proptest::prelude::*;

use crate::support::{Dice, Place, cases};

const PIECES: [&str; 16] =
    ["|", "\n", "\"", "=", ",", "[", "]", "{", "}", "-", "+", " ", "é", "99999999999999999999", "4294967295", "\0"];

fn damaged(mut bytes: Vec<u8>, dice: &mut Dice) -> Vec<u8> {
    for _ in 0..dice.0.usize(1..6) {
        let at = dice.0.usize(..=bytes.len());
        let end = bytes.len().min(at + dice.pick(&[0, 0, 1, 1, 4, 40, 1 << 20]));
        let piece = if dice.0.bool() { dice.pick(&PIECES).as_bytes().to_vec() } else { vec![dice.0.u8(..)] };
        bytes.splice(at..end, piece);
    }
    bytes
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn no_damaged_file_makes_a_reader_panic(seed: u64) {
        let (place, mut dice) = (Place::new(), Dice::new(seed));
        place.shell("zcat data/awkward-24.11/sacct.json.gz > json; cp data/awkward-24.11/sacct-parsable.txt jobs").ok();
        let awkward = ["sacct-parsable.txt", "sacct-all-fields.txt", "sacct-fixed-width.txt", "scontrol-job-d.txt", "scontrol-node.txt", "scontrol-partition.txt", "slurm.conf", "sacctmgr-assoc.txt"];
        let facts = ["json", "sample/cluster/events.txt", "sample/cluster/reservations.txt"].map(String::from);
        let reports = ["--by node,job-name --with efficiency,wait", "utilization --by node", "billing --tree", "job 3", "doctor"];
        let inputs = awkward.map(|name| format!("data/awkward-24.11/{name}")).into_iter().chain(facts);
        let mut trials: Vec<_> = inputs.map(|file| (file, format!("{} -i jobs -i damaged", dice.pick(&reports)))).collect();
        trials.extend([
            ("sample/sreport-top.txt".to_owned(), "explain damaged".to_owned()),
            ("sample/sreport-account.txt".to_owned(), "reconcile -i jobs --sreport damaged".to_owned()),
            ("sample/rates.toml".to_owned(), "invoice -i jobs --rates damaged".to_owned()),
        ]);
        for (file, arguments) in trials {
            place.write("damaged", damaged(std::fs::read(place.path(&file)).unwrap(), &mut dice));
            let outcome = place.run(&arguments);
            prop_assert!(matches!(outcome.status, Some(0..=2)), "{} as {}: {}", arguments, file, outcome.err);
        }
    }

    #[test]
    fn a_host_list_names_as_many_hosts_as_it_counts(lists in prop::collection::vec("[a-c0-9,\\[\\]-]{0,12}|n\\[[0-9]{1,2}-[0-9]{2},7\\]x\\[1-3\\]", 200)) {
        use sledger::model::hostlist::{count, expand};
        for list in lists {
            prop_assert_eq!(expand(&list).map(|hosts| hosts.len() as u64), count(&list));
        }
    }
}

#[test]
fn input_past_a_limit_is_refused_in_little_memory() {
    let place = Place::with("hosts", "ClusterName=c\nNodeName=n[1-999999999] CPUs=1\n");
    place.write("loop", "ClusterName=c\nInclude loop\n");
    place.write("deep", "{\"jobs\":".to_owned() + &"[".repeat(1_000_000));
    let capped = |script: &str| place.shell(&format!("set +o pipefail; ulimit -d 524288; {script}"));
    capped("sledger -i hosts").refused(&["limit of 1,000,000"]);
    capped("sledger -i loop").refused(&["Include loop"]);
    capped("sledger -i deep").refused(&["nested more deeply"]);
    capped("(echo 'JobID|Start|End'; head -c 1000000000 /dev/zero | tr '\\0' x) | sledger -i -")
        .refused(&["limit of 16 MiB"]);
}
