"""Power or heat holds down the clock of a GPU that the process uses."""

from collections.abc import Iterator

from liveprof.analysis.findings.finding import Case, Finding
from liveprof.analysis.findings.gpu.readings import gpus_of, mean_of
from liveprof.analysis.model.basics import Period
from liveprof.text import formatting

KIND = "gpu-throttled"
PERIODS = tuple(Period)

LEAST_PERCENT = 50  # Of the readings.
SLOW_CLOCK = 0.85  # Any GPU under full load meets its power cap, a little below its top clock.


def find(case: Case) -> Iterator[Finding]:
    for row in gpus_of(case):
        state = row.state
        percent, clock = mean_of(case, row, "throttled"), mean_of(case, row, "clock")
        if not (percent and clock and state.max_sm_clock):
            continue
        if percent < LEAST_PERCENT or clock > SLOW_CLOCK * state.max_sm_clock:
            continue
        reasons = ", ".join(state.throttles or ())
        power, limit = (formatting.in_unit(each, "W") for each in (state.watts, state.watts_limit))
        evidence = (
            f"GPU {state.label} is throttled {percent:.0f}% of the time"
            f"{f' ({reasons})' * bool(reasons)}: {clock:,.0f} of {state.max_sm_clock:,} MHz, at "
            f"{formatting.in_unit(state.temperature, '°C')} and {power} of {limit}."
        )
        if "heat" in reasons:
            advice = "Check its fans and the air that it gets, or move the work to a cooler GPU."
        elif "power cap" in reasons:
            advice = f"Raise its power limit: nvidia-smi -i {state.label} -pl WATTS."
        else:
            advice = f"Check its power and cooling: nvidia-smi -i {state.label} -q -d PERFORMANCE."
        yield case.finding(KIND, state.uuid, evidence, advice)._replace(
            stake=1 - clock / state.max_sm_clock
        )
