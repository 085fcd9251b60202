"""The benchmark's inputs. Each is made once, and kept."""

import gzip
import itertools
import json
import os
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DAY = 86400
YEAR_START = 1735689600  # 2025-01-01 in UTC
HEADER = "Cluster|JobID|User|Account|Partition|State|Submit|Start|End|Suspended|NodeList|AllocTRES"


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes `path` unless it is there. A half-made one never gets its name."""
    if not path.exists():
        unfinished = path.with_name(path.name + ".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        make(unfinished)
        unfinished.rename(path)
    return path


def history(folder: Path, runs: int, zone: str = "UTC") -> Path:
    """A year of a cluster that is never over-allocated, with its slurm.conf."""

    def make(path: Path) -> None:
        path.mkdir()
        nodes = 24 if runs < 10**5 else 480 if runs <= 10**6 else 2400
        options = f"--jobs {runs} --days 365 --nodes {nodes} --users 600 --start 2025-01-01 --conf slurm.conf"
        with open(path / "jobs.txt", "wb") as out:
            command = [str(ROOT / "lab/make-history"), *options.split()]
            subprocess.run(command, stdout=out, cwd=path, env={**os.environ, "TZ": zone}, check=True)

    return kept(folder / f"{runs}-{zone.split('/')[-1]}", make)


@dataclass(frozen=True)
class Job:
    number: int
    user: int
    start: int
    end: int
    nodes: str
    node_count: int
    cpus: int
    mem: int

    def tres(self) -> str:
        return f"billing={self.cpus},cpu={self.cpus},mem={self.mem}M,node={self.node_count}"

    def line(self, step: str = "") -> str:
        owner = "||" if step else f"u{self.user}|a{self.user // 10}|cpu"
        times = "|".join(stamp(moment) for moment in (self.start - 60, self.start, self.end))
        return f"odd|{self.number}{step}|{owner}|COMPLETED|{times}|00:00:00|{self.nodes}|{self.tres()}"

    def as_json(self) -> str:
        counts = {"cpu": self.cpus, "mem": self.mem, "node": self.node_count, "billing": self.cpus}
        held = [{"type": kind, "name": "", "id": 1, "count": count} for kind, count in counts.items()]
        times = {"submission": self.start - 60, "start": self.start, "end": self.end, "suspended": 0}
        names = {"cluster": "odd", "user": f"u{self.user}", "account": f"a{self.user // 10}", "partition": "cpu"}
        rest = {"nodes": self.nodes, "state": {"current": ["COMPLETED"]}, "steps": [], "name": f"run-{self.number}"}
        tres = {"allocated": held, "requested": held}
        return json.dumps({"job_id": self.number, **names, "time": times, "tres": tres, **rest}, indent=2)


def stamp(moment: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(moment))


def jobs(count: int, users: int = 600, days: int = 365) -> Iterator[Job]:
    rng = random.Random(1)
    for number in range(1, count + 1):
        start, cpus = YEAR_START + (365 - days) * DAY + number * days * DAY // (count + 1), rng.randint(1, 64)
        end = start + 1 + int(rng.expovariate(1 / 7200))
        yield Job(number, rng.randrange(users), start, end, f"n{rng.randrange(4000):04}", 1, cpus, cpus * 2000)


def write(path: Path, header: str, lines: Iterator[str]) -> None:
    with open(path, "w") as out:
        out.writelines(line + "\n" for line in itertools.chain([header], lines))


def with_steps_and_names(path: Path, runs: int) -> None:
    """100 columns. A third of the records are jobs, and the rest their steps."""
    filler = "|" + "|".join(itertools.islice(itertools.cycle(["", "0", "1234K", "00:00:01", "0:0", ""]), 87))
    steps = ("", ".batch", ".0")
    lines = (f"{job.line(step)}|run-{job.number}{filler}" for job in jobs(runs // 3) for step in steps)
    write(path, f"{HEADER}|JobName" + "".join(f"|Extra{index}" for index in range(87)), lines)


def with_distinct_allocations(path: Path, runs: int) -> None:
    write(path, HEADER, (replace(job, mem=1000 + job.number).line() for job in jobs(runs)))


def with_many_users(path: Path, runs: int) -> None:
    write(path, HEADER, (job.line() for job in jobs(runs, users=20_000)))


def with_wide_jobs(path: Path, runs: int) -> None:
    def widen(job: Job) -> Job:
        first = job.number * 7 % 3000
        return replace(job, nodes=f"n[{first:04}-{first + 999:04}]", node_count=1000, cpus=job.cpus * 1000)

    write(path, HEADER, (widen(job).line() for job in jobs(runs // 100)))


def with_long_jobs(path: Path, runs: int) -> None:
    write(path, HEADER, (replace(job, end=job.start + 30 * DAY).line() for job in jobs(runs // 10)))


def as_gzip(path: Path, runs: int) -> None:
    with gzip.open(path, "wt", compresslevel=6) as out:
        out.writelines(line + "\n" for line in itertools.chain([HEADER], (job.line() for job in jobs(runs))))


def as_json(path: Path, runs: int) -> None:
    items = (("," if job.number > 1 else "") + job.as_json() for job in jobs(runs))
    write(path, '{"meta": {"slurm": {"release": "24.11.5"}}, "jobs": [', itertools.chain(items, ["]}"]))


def as_daily_files(path: Path, runs: int) -> None:
    """Ten years. As in sacct's answers, a job that runs at midnight is in both days' files."""
    path.mkdir()
    carried: list[Job] = []
    for day, started in itertools.groupby(jobs(runs, days=3650), key=lambda job: job.start // DAY):
        carried = [job for job in carried if job.end >= day * DAY] + list(started)
        write(path / f"{stamp(day * DAY)[:10]}.txt", HEADER, (job.line() for job in carried))


# Each with the question that is hardest on it.
UNUSUAL: dict[str, tuple[Callable[[Path, int], None], str]] = {
    "steps, names and 100 columns": (with_steps_and_names, "--by job-name --top 10"),
    "all AllocTRES distinct": (with_distinct_allocations, "--tres cpu,mem"),
    "20,000 users": (with_many_users, "--every week"),
    "1,000-node jobs, a hundredth as many": (with_wide_jobs, "--by node --every month"),
    "month-long jobs, a tenth as many": (with_long_jobs, "--by account --every hour"),
    "gzip": (as_gzip, "--by user"),
    "JSON": (as_json, "--by user"),
    "3,650 daily files": (as_daily_files, "--by user --every month"),
}
