"""A job with workers, for `liveprof run --idle`. Importing liveprof counts as an engine there."""

import multiprocessing

from commands import serve

import liveprof  # noqa: F401

workers = []


def await_orders(parent):
    parent.send("ready")
    multiprocessing.parent_process().join()


def start_worker(method):
    ours, its = multiprocessing.Pipe()
    workers.append(multiprocessing.get_context(method).Process(target=await_orders, args=[its]))
    workers[-1].start()
    ours.recv()
    return workers[-1].pid


if __name__ == "__main__":
    serve(globals())
