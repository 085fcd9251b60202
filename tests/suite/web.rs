//! The server, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::formats::hostile;
use crate::support::{Place, assert_has};

pub struct Server {
    process: Child,
    /// As it was printed, with the token.
    pub link: String,
}

impl Server {
    pub fn start(place: &Place, arguments: &str) -> Server {
        let mut process =
            place.sledger(&format!("serve --listen 127.0.0.1:0 {arguments}")).stdout(Stdio::piped()).spawn().unwrap();
        let link = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Server { process, link }
    }

    fn ask(&self, target: &str, header: &str) -> (u32, String) {
        let mut stream = TcpStream::connect(self.link.split('/').nth(2).unwrap()).unwrap();
        write!(stream, "GET {target} HTTP/1.0\r\n{header}\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub fn get(&self, target: &str) -> (u32, String) {
        self.ask(target, &format!("Authorization: Bearer {}\r\n", self.link.split_once("token=").unwrap().1))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

#[test]
fn every_request_needs_the_token() {
    let place = hostile();
    place.write("token", "s3cret\n");
    let server = Server::start(&place, "-i jobs --token-file token");
    assert!(!server.link.contains("s3cret"));
    for target in ["/", "/api/report", "/metrics", "/nothing", "/?token=", "/?token=s3cre", "/?token=TOKEN"] {
        assert_eq!(server.ask(target, "").0, 401, "{target}");
    }
    assert_eq!(
        [server.ask("/?token=s3cret", "").0, server.ask("/metrics", "Authorization: Bearer s3cret\r\n").0],
        [200, 200]
    );
    place.write("token", "\n");
    place.run("serve -i jobs --token-file token").refused(&["one word"]);
}

#[test]
fn the_api_takes_the_command_lines_options_but_no_paths() {
    let place = Place::new();
    let server = Server::start(&place, "-i sample/cluster --rates sample/rates.toml");
    let pairs = [
        (
            "report?by=user&period=2026-03&A=dept0&top=3&explain",
            "report --by user --period 2026-03 -A dept0 --top 3 --explain",
        ),
        (
            "utilization?reservation=vision_res&every=week&week_start=sun",
            "utilization --reservation vision_res --every week --week-start sun",
        ),
        ("billing?tree=true&user=", "billing --tree"),
        ("job?id=1000", "job 1000"),
        ("invoice?period=2026-03", "invoice --period 2026-03 --rates sample/rates.toml"),
    ];
    for (query, arguments) in pairs {
        assert_eq!(
            server.get(&format!("/api/{query}")),
            (200, place.run(&format!("{arguments} -i sample/cluster --format json")).ok())
        );
    }
    for bad in ["input=jobs", "ledger=x", "output=x", "rates=x", "by=colour", "period=soon", "format=doc", "help", "me"]
    {
        let (status, body) = server.get(&format!("/api/report?{bad}"));
        assert!(status == 400 && body.starts_with("{\"error\":"), "{bad}: {status} {body}");
    }
    assert_eq!([server.get("/api/invoice?close").0, server.get("/api/sync").0], [400, 404]);
    assert!(!server.get("/report?period=%3Cb%3Ebold").1.contains("<b>bold"));
}

#[test]
fn new_runs_are_seen_without_a_restart_by_many_clients() {
    let place = hostile();
    place.shell("head -n 2 jobs | sledger import --ledger ledger -").ok();
    let (server, target) = (Server::start(&place, "--ledger ledger"), "/metrics?by=account&period=2026-03&tres=cpu");
    assert_has(&server.get(target).1, &["{account=\"x\"} 3600"]);
    place.run("import --ledger ledger jobs").ok();
    std::thread::scope(|scope| {
        (0..50).for_each(|_| _ = scope.spawn(|| assert_has(&server.get(target).1, &["{account=\"x\"} 14400"])))
    });
}
