"""/dev/shm is nearly full, or soon will be. A loader that then makes a batch dies of SIGBUS."""

from collections.abc import Iterator
from itertools import pairwise

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.findings.memory import growth, wording
from liveprof.analysis.model.basics import TIME_STEP, Period, Series
from liveprof.analysis.model.snapshot import ProcessSnapshot
from liveprof.analysis.windows.window import WINDOW
from liveprof.protocol.clock import SECOND
from liveprof.text import formatting

KIND = "shm-full"
PERIODS = (Period.RECENT,)

NEARLY_FULL = 0.8
# A small one can fill in seconds, so this looks at a far shorter stretch than a leak does.
SHORT_STRETCHES, SHORT_STRETCH_SECONDS, SOON_SECONDS = 3, 2, 30
LONGEST_FORECAST_SECONDS = 3600

_ADVICE = (
    "Enlarge it, with Docker's --shm-size or an emptyDir of medium Memory in Kubernetes. "
    "Or lower num_workers, prefetch_factor or the batch size."
)


def find(case: Case) -> Iterator[Finding]:
    process, resources = case.process, case.process.resources
    if not (resources and resources.shm_size and process.shm_series and _speaks_for_job(case)):
        return
    size, series = resources.shm_size, process.shm_series
    since = (process.time - WINDOW) // TIME_STEP
    used = max((value for time, value in series if time >= since), default=0)
    rate = _rate_to_fear(process, size - used)
    if used < NEARLY_FULL * size and not rate:
        return
    evidence = f"/dev/shm has {formatting.size(used)} of {formatting.size(size)} in use"
    if rate:
        left = formatting.duration((size - used) / rate * SECOND)
        evidence += f", and at {formatting.size_rate(rate)} it is full in about {left}"
    evidence += ". Then whoever writes to it, such as a DataLoader's worker, dies of a bus error."
    keeper = max(process.owners, key=lambda each: each.owner.shared, default=None)
    if not (keeper and keeper.owner.shared >= used / 4):
        yield case.finding(KIND, "", evidence, _ADVICE)
        return
    path, shared = keeper.owner.path, formatting.size(keeper.owner.shared)
    evidence += f" `{path}` keeps {shared} of it.{wording.where_it_grows(keeper)}"
    advice = f"Keep copies in `{path}`, with .clone(), instead of the loader's own batches."
    finding = case.finding(KIND, "", evidence, advice if keeper.place else _ADVICE)
    yield finding._replace(place=keeper.place)


def _speaks_for_job(case: Case) -> bool:
    """Loaders share their parent's /dev/shm. Of the rest, the first that uses it is told."""
    everyone = case.snapshot.processes

    def uses_shm(process: ProcessSnapshot) -> bool:
        children = (each for each in everyone if each.definition.parent == process.origin.pid)
        maps_it = process.account and process.account.summary.maps_shm
        return bool(maps_it) or any(each.loader is not None for each in children)

    users = (each for each in case.companions if each.loader is None and uses_shm(each))
    return next(users, None) is case.process


def _rate_to_fear(process: ProcessSnapshot, room: int) -> float | None:
    series = process.shm_series
    if (rate := _rise_of_lows(series)) and room / rate <= SOON_SECONDS:
        return rate
    rates = (
        growth.steady_rate(series, each * SECOND // TIME_STEP) for each in growth.STRETCH_SECONDS
    )
    return next((each for each in rates if each and room / each <= LONGEST_FORECAST_SECONDS), None)


def _rise_of_lows(series: Series) -> float | None:
    """Per second, if the lowest level has risen in each of the last few stretches."""
    end, length = series[-1][0], SHORT_STRETCH_SECONDS * SECOND // TIME_STEP
    lows = [
        min(
            (used for time, used in series if n * length <= end - time < (n + 1) * length),
            default=0,
        )
        for n in reversed(range(SHORT_STRETCHES))
    ]
    rises = [later - sooner for sooner, later in pairwise(lows)]
    return min(rises) / SHORT_STRETCH_SECONDS if lows[0] and min(rises) > 0 else None
