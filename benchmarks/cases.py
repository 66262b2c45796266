"""What is measured, and the targets that the figures are held against."""

from __future__ import annotations

from dataclasses import dataclass

FLOOR, RAY_UP, OURS, NO_CONFIG = "floor", "ray-up", "rayfleet", "rayfleet-no-cfg"
KILLED, POWER_CUT = "killed-gcs", "power-cut"
REACTIONS, SOAK = "reactions", "soak"
SCP = "scp"
PLAYBOOK, HELP = "ansible-playbook", "help"
EMPTY, COLD, WARM = "empty-playbook", "status", "status-connected"
ONE_FILE, FIRST, SECOND = "one-file", "first-submit", "second-submit"
CHANGED_KB = 2
CLOUDS = {"azure": "Azure", "gcp": "GCP", "aws": "AWS"}


@dataclass(frozen=True)
class Target:
    """A limit on a figure, or on its ratio to `base`. A figure is a contender and a field of its samples."""

    title: str
    figure: tuple[str, str]
    base: tuple[str, str] | None = None
    must: float | None = None
    aim: float | None = None
    # The limit is on how much more the figure is than `base`.
    is_difference: bool = False


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    workers: int
    contenders: tuple[str, ...]
    targets: tuple[Target, ...]
    runs: int = 3
    baked: bool = True
    cloud: str = ""
    boot_delay: float = 0
    records_only: bool = False
    link_ms: int = 0
    # Every node also installs PyTorch, and all share a link of this many Mbit/s to the index.
    torch_mbits: int = 0

    def turns(self) -> list[tuple[int, str]]:
        """Run and contender. Each run starts with another one, so that a drift in the machine's speed favours none."""
        count = len(self.contenders)
        return [(run + 1, self.contenders[(run + step) % count]) for run in range(self.runs) for step in range(count)]


def versus(other: str, contender: str = OURS, must: float | None = None, aim: float | None = None) -> Target:
    return Target(f"{contender} / {other}", (contender, "alive_s"), (other, "alive_s"), must, aim)


def rerun(contender: str, must: float | None = None, aim: float | None = None) -> Target:
    return Target(f"{contender}: rerun / first run", (contender, "rerun_s"), (contender, "alive_s"), must, aim)


def growth(title: str, field: str, must: float | None = None) -> Target:
    return Target(f"{title}: 1000 workers / 10", ("1000", field), ("10", field), must)


EXECUTIONS = Target("Remote executions per worker", (OURS, "executions"), must=6)
DOWNLOADS = Target("Downloads of a package from the index", (OURS, "downloads"), must=2, aim=1)
ON_HOSTS = (
    Case(
        "installed",
        "SSH hosts with Ray installed",
        workers=4,
        contenders=(FLOOR, RAY_UP, OURS, NO_CONFIG),
        targets=(
            versus(RAY_UP, must=0.9),
            versus(FLOOR, must=1.15, aim=1.05),
            rerun(OURS, must=0.35, aim=0.2),
            EXECUTIONS,
            Target("Our memory on a node, MB", (OURS, "node_memory_mb"), must=25),
            versus(RAY_UP, NO_CONFIG),
            rerun(NO_CONFIG),
        ),
    ),
    Case(
        "stock",
        "Stock SSH hosts",
        workers=4,
        contenders=(FLOOR, RAY_UP, OURS),
        targets=(versus(RAY_UP, must=0.38, aim=0.25), versus(FLOOR, aim=1), EXECUTIONS, DOWNLOADS),
        baked=False,
    ),
    Case(
        "torch",
        "Stock SSH hosts with PyTorch, 200 Mbit/s from the index",
        workers=4,
        contenders=(RAY_UP, OURS),
        targets=(versus(RAY_UP, must=0.35, aim=0.2), DOWNLOADS),
        baked=False,
        torch_mbits=200,
    ),
    Case("conda", "A conda environment", 4, (RAY_UP, OURS), (versus(RAY_UP, must=0.5),), runs=1, baked=False),
)

RECOVERY = Case(
    "recovery",
    "A head that is lost",
    workers=4,
    contenders=(KILLED, POWER_CUT),
    targets=tuple(
        Target(f"{how}: workers after the head, s", (how, "rejoin_s"), must=20) for how in (KILLED, POWER_CUT)
    ),
    runs=1,
)

STATUS = Case(
    "status",
    "`status`",
    workers=8,
    contenders=(EMPTY, COLD, WARM),
    targets=(
        *(Target(f"{name} / {EMPTY}", (name, "exit_s"), (EMPTY, "exit_s"), must=2) for name in (COLD, WARM)),
        Target("Remote executions per worker", (COLD, "executions"), must=0),
    ),
)

COMMAND = Case(
    "command",
    "The rayfleet command",
    workers=1,
    contenders=(PLAYBOOK, OURS, HELP),
    targets=tuple(
        target
        for title, field in (("s", "exit_s"), ("CPU s", "controller_cpu_s"))
        for target in (
            Target(f"Added to `status`, {title}", (OURS, field), (PLAYBOOK, field), must=0.3, is_difference=True),
            Target(f"`--help`, {title}", (HELP, field), must=0.2),
        )
    ),
    runs=9,
)

SHARED_FOLDER = Case(
    "shared-folder",
    "The shared folder",
    workers=1,
    contenders=(SCP, OURS),
    targets=tuple(
        Target(f"{title}, {way}: {OURS} / {SCP}", (OURS, f"{size}_{way}_s"), (SCP, f"{size}_{way}_s"), must)
        for title, size, must in (("512 MiB", "large", 2), ("10,000 files", "small", None))
        for way in ("write", "read")
    ),
)

RESUBMIT = Case(
    "resubmit",
    f"`submit` of 10,000 files of {CHANGED_KB} kB",
    workers=0,
    contenders=(ONE_FILE, FIRST, SECOND),
    targets=(Target(f"Sent: {SECOND} / {ONE_FILE}", (SECOND, "sent_kb"), (ONE_FILE, "sent_kb"), must=1.05),),
    runs=1,
)

MANY_HOSTS = Case(
    "hosts-scale",
    "SSH hosts that replay a real one's answers",
    workers=1000,
    contenders=("10", "100", "1000"),
    targets=tuple(
        Target(f"{title}: {more} workers / {fewer}", (more, field), (fewer, field), must=10)
        for title, field in (("Time", "exit_s"), ("Memory", "controller_memory_mb"))
        for fewer, more in (("10", "100"), ("100", "1000"))
    ),
)

CLOUD_TARGETS = (
    versus(FLOOR, must=1.15, aim=1.05),
    versus(RAY_UP, must=0.7, aim=0.5),
    Target("First to last create call, s", (OURS, "create_spread_s"), must=5),
    Target("VMs requested after the first had booted", (OURS, "late_creates"), must=0),
)
LAUNCHES = tuple(
    Case(
        cloud,
        f"The {title} stand-in, Ray installed",
        4,
        (FLOOR, RAY_UP, OURS),
        CLOUD_TARGETS,
        cloud=cloud,
        boot_delay=45,
    )
    for cloud, title in CLOUDS.items()
)
STOCK_LAUNCH = Case(
    "aws-stock",
    "The AWS stand-in, stock images",
    workers=4,
    contenders=(RAY_UP, OURS),
    targets=(versus(RAY_UP, must=0.5),),
    runs=1,
    baked=False,
    cloud="aws",
    boot_delay=45,
)

SCALE_TARGETS = (
    growth("Controller CPU", "controller_cpu_s"),
    growth("Controller CPU of a rerun", "rerun_cpu_s"),
    growth("Writing calls", "writes", must=1),
    growth("All calls", "calls"),
    growth("Listing", "list_s", must=5),
    Target("Controller memory with 1000 workers, MB", ("1000", "controller_memory_mb"), must=500),
)
SCALES = tuple(
    Case(f"{cloud}-scale", title, 1000, ("10", "100", "1000"), SCALE_TARGETS, 1, cloud=cloud, records_only=True)
    for cloud, title in ((cloud, f"Records on the {name} stand-in") for cloud, name in CLOUDS.items())
)

EVICTION_TARGETS = (
    Target("Notice to draining, s", (REACTIONS, "drain_s"), must=2),
    Target("Notice to the replacement's create call, s", (REACTIONS, "replace_s"), must=3),
    Target("Demand to create call, s", (REACTIONS, "demand_s"), must=10),
    Target("Deadline to the task's rerun, s", (REACTIONS, "retry_s"), must=2),
    Target("Silent loss to the task's rerun, s", (REACTIONS, "silent_retry_s"), must=35),
    Target("The watcher's memory, MB", (REACTIONS, "watcher_mb"), must=20),
    Target("The watcher's CPU, thousandths of a core", (REACTIONS, "watcher_permille"), must=5),
    Target("Task-seconds lost: watcher / none", (SOAK, "watched_lost_s"), (SOAK, "unwatched_lost_s")),
)
EVICTIONS = tuple(
    Case(f"{cloud}-evictions", title, 4, (REACTIONS, SOAK), EVICTION_TARGETS, runs=1, cloud=cloud)
    for cloud, title in ((cloud, f"Evictions on the {name} stand-in") for cloud, name in CLOUDS.items())
)
NO_ORPHANS = Target("Resources left after `down`", (OURS, "orphans"), must=0)
KILLS = Case("aws-kills", "Two kills in each run, AWS stand-in", 1, (OURS,), (NO_ORPHANS,), runs=10, cloud="aws")

RESUME_TARGETS = tuple(
    Target(f"{title}: resume / first `up`", (workers, "resume_s"), (workers, "first_up_s"), must=0.7)
    for workers, title in (("0", "A pool that starts empty"), ("1", "One worker"))
)
RESUMES = tuple(
    Case(f"{cloud}-resume", f"Stop and resume on the {title} stand-in", 1, ("0", "1"), RESUME_TARGETS, cloud=cloud)
    for cloud, title in (("azure", "Azure"), ("gcp", "GCP"), ("aws", "AWS"))
)

COST_TARGETS = (
    Target("`spent` beside the meter, % off", (OURS, "count_error_percent"), must=2),
    Target("Spent past `ray_max_cost`, minutes of the price", (OURS, "past_limit_minutes"), must=1),
)
COSTS = tuple(
    Case(f"{each.cloud}-cost", f"Cost. {each.title.partition(',')[0]}", 3, (OURS,), COST_TARGETS, 1, cloud=each.cloud)
    for each in LAUNCHES
)

DETACHED, SOAK_RUNS = "detached", 20
RUN_TARGETS = (Target("The job's end to the call that deletes the workers, s", (DETACHED, "delete_s"), must=15),)
RUNS = tuple(
    Case(f"{cloud}-runs", f"`run` on the {title} stand-in", 2, (DETACHED, SOAK), RUN_TARGETS, runs=1, cloud=cloud)
    for cloud, title in CLOUDS.items()
)

FROM_IMAGE = Target("rayfleet / floor", (OURS, "join_s"), (FLOOR, "join_s"), must=1.2)
BAKED = Case("baked", "A worker from a baked image, GCP stand-in", 1, (FLOOR, OURS), (FROM_IMAGE,), cloud="gcp")
SLURM = Case("slurm", "Slurm, from the allocation", 2, (FLOOR, OURS), (versus(FLOOR, must=1.2),))
KUBERNETES = Case(
    "kubernetes",
    "A rerun on Kubernetes",
    workers=8,
    contenders=(EMPTY, OURS),
    targets=(
        Target(f"rerun / {EMPTY}", (OURS, "exit_s"), (EMPTY, "exit_s"), must=3),
        Target("Writing calls of a rerun", (OURS, "writes"), must=0),
    ),
)

_WITHOUT_A_CLOUD = (*ON_HOSTS, RECOVERY, STATUS, RESUBMIT, COMMAND, SHARED_FOLDER, MANY_HOSTS)
_ON_CLOUDS = (*LAUNCHES, STOCK_LAUNCH, BAKED, *SCALES, *EVICTIONS, KILLS, *RUNS, *RESUMES, *COSTS)
CASES = {case.name: case for case in (*_WITHOUT_A_CLOUD, *_ON_CLOUDS, SLURM, KUBERNETES)}
