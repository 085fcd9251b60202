#!/usr/bin/env python3
"""Times every command and format through files, a ledger, the web and a live cluster. Prints Markdown tables.

The live part needs a running lab/slurm-lab with a history loaded, and SLURM_CONF set:
  lab/make-history --load --jobs 250000
"""

import argparse
import http.client
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import inputs

WEEKLY = "--by account --every week --tres cpu,gpu"
MARCH = "start=2025-03-01 end=2025-04-01"
QUESTIONS = [
    "report --by user --tres cpu,gpu --period 2025-03",
    f"report {WEEKLY} --period 2025",
    "report --period 2025",
    "report --by user --period 2025",
    "report --by node,gpu-type --period 2025",
    "report --by user --with jobs,users,percent --period 2025",
    "report --by user --explain --format table --period 2025",
    "report --by job --period 2025",
    "utilization --every month --period 2025",
    "utilization --by node --every day --period 2025",
    "billing --by user --period 2025",
    "billing --verify --period 2025",
    "job 5000",
    "invoice --rates RATES --period 2025-03",
    "budget --rates RATES",
    "doctor --period 2025",
    "reconcile --sreport PRINTED",
    f"sreport cluster AccountUtilizationByUser {MARCH}",
    f"sreport cluster Utilization {MARCH}",
    f"sreport job SizesByAccount {MARCH}",
]
FORMATS = ["table", "csv", "json", "xlsx", "parquet", "html", "prometheus"]
PAGES = [
    "/report?period=2025",
    "/utilization?period=2025",
    "/api/report?period=2025&by=account&every=week",
    "/metrics?period=2025",
]
RATES = """currency = "EUR"
price = [{ resource = "cpu", per_hour = 0.02 }, { resource = "gpu", per_hour = 0.5 }]
budget = [{ account = "lab000", amount = 1e9, from = 2025-01-01 }]
"""


def median_time(action: Callable[[], object], repeats: int, least_seconds: float = 0.5) -> float:
    """In milliseconds, after one round to warm the caches."""
    times: list[float] = []
    # A few quick runs say little, so they go on for a while.
    while len(times) <= repeats or sum(times) < 1000 * least_seconds:
        began = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times[1:])


def table(title: str, columns: Iterable[str], rows: Iterable[tuple[str, Iterable[str]]]) -> None:
    headings = list(columns)
    print(f"\n| {title} | {' | '.join(headings)} |\n|---|{'---:|' * len(headings)}")
    for name, cells in rows:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.rates = scratch / "rates.toml"
        self.rates.write_text(RATES)

    def run(self, words: list[str]) -> int:
        """Returns the peak memory in MiB. The output is left in the file `out`."""
        with open(self.scratch / "out", "wb") as out, open(self.scratch / "err", "wb") as err:
            process = subprocess.Popen([self.options.sledger, *words], stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 1):
            raise SystemExit(f"{' '.join(words)}: {(self.scratch / 'err').read_text()}")
        return usage.ru_maxrss // 1024

    def time(self, source: list[str], question: str, before: Callable[[], object] = tuple) -> str:
        paths = {"RATES": str(self.rates), "PRINTED": str(self.scratch / "printed")}
        words = [paths.get(word, word) for word in question.split()]
        if "PRINTED" in question:
            self.run([*source, *f"sreport -P -t Seconds cluster AccountUtilizationByUser {MARCH}".split()])
            shutil.copy(self.scratch / "out", paths["PRINTED"])
        if "--format" not in words and words[0] not in ("sreport", "import", "sync"):
            words += ["--format", "csv"]
        memory = []

        def once() -> None:
            before()
            memory.append(self.run([*source, *words]))

        return f"{median_time(once, self.options.repeats):,.0f} ({max(memory)})"

    def ledger(self, name: str) -> list[str]:
        return ["--ledger", str(self.scratch / name)]

    def store(self, name: str, question: str) -> str:
        """Times filling a new ledger."""
        return self.time(self.ledger(name), question, partial(shutil.rmtree, self.scratch / name, ignore_errors=True))

    def usual(self) -> None:
        folders = {f"{runs:,}": inputs.history(self.options.data, runs) for runs in self.options.runs}
        imports = [self.store(size, f"import --period 2025 {folder}") for size, folder in folders.items()]
        checks = [self.time(self.ledger(size), "status --verify") for size in folders]
        table("Ledger", folders, [("`import`", imports), ("`status --verify`", checks)])
        sources = {f"Files, {size}": ["--input", str(folder)] for size, folder in folders.items()}
        sources |= {f"Ledger, {size}": self.ledger(size) for size in folders}
        rows = ((f"`{words}`", [self.time(source, words) for source in sources.values()]) for words in QUESTIONS)
        table("Command", sources, rows)
        daily = "report --by user --every day --tres cpu,gpu --period 2025 --format"
        rows = ((name, [self.time(self.ledger(size), f"{daily} {name}") for size in folders]) for name in FORMATS)
        table(f"`{daily}`", folders, rows)
        pages = zip(*(self.pages(self.ledger(size)) for size in folders), strict=True)
        table("Web, from a ledger", folders, zip((f"`{page}`" for page in PAGES), pages, strict=True))

    def pages(self, source: list[str]) -> list[str]:
        command = [self.options.sledger, "serve", "--listen", "127.0.0.1:0", *source]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            link = urllib.parse.urlsplit(server.stdout.readline().strip())

            def get(page: str) -> None:
                connection = http.client.HTTPConnection(link.netloc)
                connection.request("GET", f"{page}&{link.query}")
                response = connection.getresponse()
                if not response.read() or response.status != 200:
                    raise SystemExit(f"{page}: {response.status}")

            try:
                return [f"{median_time(partial(get, page), self.options.repeats):,.0f}" for page in PAGES]
            finally:
                server.terminate()

    def unusual(self) -> None:
        runs = self.options.unusual_runs

        def row(name: str, path: Path, question: str, zone: str = "UTC") -> tuple[str, list[str]]:
            question = f"report {question} -S 2015-01-01 -E 2026-01-01"
            from_files = self.time(["--timezone", zone, "--input", str(path)], question)
            stored = self.store("unusual", f"import --timezone {zone} {path}")
            from_ledger = self.time(["--timezone", zone, *self.ledger("unusual")], question)
            return f"{name}: `{question.split(' -S')[0]}`", [from_files, stored, from_ledger]

        def rows() -> Iterable[tuple[str, list[str]]]:
            zone = "Europe/Berlin"
            yield row("clock changes", inputs.history(self.options.data, runs, zone), WEEKLY, zone)
            for name, (make, question) in inputs.UNUSUAL.items():
                path = self.options.data / f"{runs}-{make.__name__}"
                yield row(name, inputs.kept(path, partial(make, runs=runs)), question)  # type: ignore[call-arg]

        table(f"{runs:,} records", ["Files", "`import`", "Ledger"], rows())

    def live(self) -> None:
        """Sets each report beside the same Slurm commands, run one after another with nothing done to their output."""
        log, wrappers = self.scratch / "commands", self.scratch / "bin"
        wrappers.mkdir()
        for name in "sacct", "sacctmgr", "scontrol", "squeue", "sdiag", "sreport":
            real = shutil.which(name)
            record = f'printf "%q " env TZ="$TZ" SLURM_TIME_FORMAT="$SLURM_TIME_FORMAT" {real} "$@" >> {log}'
            (wrappers / name).write_text(f'#!/bin/bash\n{record}\necho >> {log}\nexec {real} "$@"\n')
            (wrappers / name).chmod(0o755)

        def replay() -> None:
            subprocess.run(["bash", log], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)

        def row(question: str, time_ours: Callable[[], str]) -> tuple[str, list[str]]:
            log.unlink(missing_ok=True)
            environment = {**os.environ, "PATH": f"{wrappers}:{os.environ['PATH']}"}
            command = [self.options.sledger, *question.split(), *(self.ledger("logged") if "sync" in question else [])]
            subprocess.run(command, env=environment, capture_output=True, check=True)
            return f"`{question}`", [time_ours(), f"{median_time(replay, self.options.repeats):,.0f}"]

        commands = ["report", "report --with efficiency", "utilization", "billing --weights CPU=1", "reconcile"]
        questions = [f"{command} --live -M hist --period 2026-03" for command in commands]
        rows = [row(question, partial(self.time, [], question)) for question in questions]
        rows.append(row("sync -M hist", partial(self.store, "synced", "sync -M hist")))
        report = "sreport -M hist cluster AccountUtilizationByUser start=2026-03-01 end=2026-04-01"
        ours = [self.options.sledger, *self.ledger("synced"), *report.split()]
        both = [partial(subprocess.run, words, capture_output=True, check=True) for words in (ours, report.split())]
        times = [f"{median_time(run, self.options.repeats, least_seconds=10):,.1f}" for run in both]
        table("Live", ["sledger", "Slurm's commands alone"], [*rows, (f"`{report}`, from that ledger", times)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="any of usual, unusual and live; default: all that can run")
    parser.add_argument("--runs", type=int, nargs="+", default=[10**4, 10**6, 10**7], help="sizes of the usual part")
    parser.add_argument("--unusual-runs", type=int, default=10**6)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path, default=inputs.ROOT / "target/bench", help="where the inputs are kept")
    parser.add_argument("--sledger", help="default: a release build of this checkout")
    options = parser.parse_args()
    if not options.sledger:
        subprocess.run(["cargo", "build", "--release", "--locked"], cwd=inputs.ROOT, check=True)
        options.sledger = str(inputs.ROOT / "target/release/sledger")
    options.data.mkdir(parents=True, exist_ok=True)
    print("Median milliseconds of the whole process, with peak MiB in brackets.")
    with tempfile.TemporaryDirectory(dir=options.data) as scratch:
        bench = Bench(options, Path(scratch).resolve())
        zone = os.environ.get("TZ", ":/etc/localtime")
        parts = {"usual": (bench.usual, "UTC"), "unusual": (bench.unusual, "UTC"), "live": (bench.live, zone)}
        for name in options.parts or [name for name in parts if name != "live" or "SLURM_CONF" in os.environ]:
            if name == "live" and "SLURM_CONF" not in os.environ:
                parser.error("the live part needs SLURM_CONF")
            part, os.environ["TZ"] = parts[name]
            part()


if __name__ == "__main__":
    main()
