"""The setting that makes an engine run a given number of threads."""

from liveprof.analysis.findings.finding import Case
from liveprof.analysis.model.rows.threads import GroupRow, ThreadRow

BUSY = 0.25  # Of the time, running or ready to.
_VARIABLES = {"openblas": "OPENBLAS_NUM_THREADS", "tokenizers": "RAYON_NUM_THREADS"}


def demand_of(row: GroupRow | ThreadRow) -> float:
    return (row.busy or 0) + (row.waiting or 0)


def working_pools(case: Case) -> list[GroupRow]:
    """The most demanding first."""
    pools = (each for each in case.metrics.groups if not each.name.startswith("liveprof"))
    return sorted(pools, key=demand_of, reverse=True)


def advice_for(case: Case, cores: int) -> str:
    pool, *others = working_pools(case)
    if case.has_engine("ctranslate2") and (replicas := case.metrics.replicas):
        inter = min(replicas, cores)
        return (
            f"Set inter_threads={inter} and intra_threads={cores // inter}, or run `liveprof tune`."
        )
    if variable := _VARIABLES.get(pool.name):
        return f"Set {variable}={cores}."
    if pool.name == "openmp":
        # Each thread that calls into OpenMP gets a team of its own.
        callers = sum(each.threads for each in others if demand_of(each) >= BUSY * each.threads)
        each = max(cores // max(callers, 1), 1)
        call = f", or call torch.set_num_threads({each})" * case.has_engine("pytorch")
        return f"Set OMP_NUM_THREADS={each}{call}."
    if case.has_engine("onnxruntime"):
        return f"Set intra_op_num_threads={cores} in its SessionOptions, or run `liveprof tune`."
    if pool.threads > 1:
        return f"Cut the pool `{pool.name}` from {pool.threads} threads to {cores}."
    return f"Keep to {cores} busy threads, or give it more cores."
