//! Pasted sreport output: reading it, and the formulas behind it.

use crate::support::{Place, assert_has, rows};

const SREPORT: &str = "-i sample/cluster --timezone Europe/Berlin sreport -Q";
const MARCH: &str = "start=2026-03-01 end=2026-04-01";

fn printed(place: &Place, words: &str) -> String {
    place.run(&format!("{SREPORT} {words} {MARCH}")).ok()
}

fn explained(place: &Place, pasted: &str) -> String {
    place.write("mail", pasted);
    place.run("explain mail --timezone Europe/Berlin --format csv").ok()
}

#[test]
fn pasted_sreport_output_is_explained_however_it_was_mangled() {
    let place = Place::new();
    let clean = place.read("sample/sreport-top.txt");
    let explanation = place.run("explain sample/sreport-top.txt").ok();
    assert_has(&explanation, &["35 gres/gpu x 167 hours = 5,845", "735 / 5,845 x 100 = 12.57%"]);
    let quoted: String = clean.lines().map(|line| format!("> {line}\r\n")).collect();
    let wrapped: String = clean.lines().map(|line| textwrap::fill(line, 64) + "\n").collect();
    for pasted in [format!("Hello,\n\n{quoted}\nWe have 35\n"), wrapped, clean.replace("735(12.57%)", "*735(12.57%)*")]
    {
        place.write("mail", &pasted);
        assert_eq!(place.run("explain mail").ok(), explanation, "{pasted}");
    }
    assert_has(
        &place.run("explain data/sreport/cluster_Utilization_2026-03-23_2026-03-30.txt").ok(),
        &["size changed", "Its mean is 1,268.4 cpu"],
    );
    place.write("mail", clean.replace("Used", "Used Unknown"));
    place.run("explain mail").refused(&["line 7"]);
    place.run("explain sample/rates.toml").refused(&["no report of sreport"]);
}

#[test]
fn a_banner_from_another_zone_is_pointed_out() {
    let explain = |zone| Place::new().run(&format!("explain sample/sreport-top.txt --timezone {zone}")).exits(0).err;
    assert_has(&explain("UTC"), &["sreport did not run in UTC"]);
    assert_eq!(explain("Europe/Berlin"), "");
}

#[test]
fn every_report_survives_wrapping_spacing_and_remarks() {
    let place = Place::new();
    let reports = [
        "-t HourPer -T cpu,gres/gpu cluster Utilization",
        "-t Hours job Sizes FlatView",
        "-t Hours user top Group",
        "-t Hours user top format=Login,Used",
    ];
    for words in reports.into_iter().flat_map(|words| [words.to_owned(), format!("-P {words}")]) {
        let clean = printed(&place, &words);
        let each_line =
            |change: &dyn Fn(&str) -> String| clean.lines().map(|line| change(line) + "\n").collect::<String>();
        let options =
            textwrap::Options::new(76).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        let (above, last) = clean.trim_end().rsplit_once('\n').unwrap();
        let mut forms = vec![
            each_line(&|line| textwrap::fill(line, &options)),
            each_line(&|line| format!("{line}\n")),
            format!("{above}\n[snip]\n{last}\n"),
            format!("{above}\n...\n{last}\n"),
            format!("{clean}2026\n"),
            format!("{clean}\n$ sreport -n and so on\n{last}\n"),
        ];
        if words.starts_with("-P") {
            forms.push(each_line(&|line| {
                line.split('|').map(|cell| format!("\"{cell}\"")).collect::<Vec<_>>().join(",")
            }));
            forms.push(each_line(&|line| match line.split_at_checked(72).filter(|_| line.starts_with("hist|")) {
                Some((start, rest)) => format!("{start}\n{rest}"),
                None => line.to_owned(),
            }));
        }
        let explanation = explained(&place, &clean);
        assert!(rows(&explanation).len() >= 10, "{explanation}");
        forms.iter().for_each(|pasted| assert_eq!(explained(&place, pasted), explanation, "{pasted}"));
    }
}

#[test]
fn a_formula_is_made_only_of_figures_that_are_there() {
    let place = Place::new();
    let formulas = |words: &str| explained(&place, &printed(&place, words));
    assert!(!formulas("-t Percent job Sizes").contains(" / "));
    assert!(!formulas("-t HourPer reservation Utilization format=Name,Allocated").contains(" / "));
    assert_has(
        &formulas("-t Hours reservation Utilization format=Name,Start,End,TresCount,Allocated,Idle,TotalTime"),
        &["4,643 / 20,960 x 100 = 22.15% (about 16 cpu x 1,310 hours)"],
    );
    let sizes = printed(&place, "-t Hours job Sizes FlatView");
    assert_has(&explained(&place, sizes.trim_end().rsplit_once('\n').unwrap().0), &["not all here"]);
}

#[test]
fn a_name_that_sreport_cut_short_is_completed_or_refused() {
    let place = Place::new();
    place.write("mail", printed(&place, "-t Hours -T gres/gpu:1g.10gb cluster Utilization"));
    let explanation = place.run("explain mail -i sample/cluster --timezone Europe/Berlin").ok();
    assert_has(&explanation, &["the Reported time is 5,201 gres/gpu:1g.10gb hours"]);

    for (account, status) in [("y", 0), ("x", 2)] {
        let job = |id: u32, account: &str| {
            format!("c|{id}|christopher{id}|{account}|2026-03-01T00:00:00|2026-03-01T01:00:00|cpu={id}\n")
        };
        place.write(
            "jobs",
            format!("Cluster|JobID|User|Account|Start|End|AllocTRES\n{}{}", job(1, "x"), job(2, account)),
        );
        place.write("mail", place.run("-i jobs sreport user top start=2026-03-01 end=2026-03-02").ok());
        let outcome = place.run("reconcile -i jobs --sreport mail --format csv").exits(status);
        assert_eq!((rows(&outcome.out).len(), outcome.err.contains("again with -P")), (0, status == 2));
    }
}
