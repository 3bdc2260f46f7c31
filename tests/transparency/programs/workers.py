"""Uses a DataLoader and a Pool again and again: `OUTCOME START_METHOD ROUNDS`."""

import json
import multiprocessing
import sys
import time

import torch

SECONDS_A_ROUND = 8


def work(index):
    return torch.tensor(index).square()


def number(index):
    return int(work(index))


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        time.sleep(0.1)  # So that its workers live long enough to be entered.
        return work(index)


def main(path, start_method, rounds):
    context = multiprocessing.get_context(start_method)
    loader = torch.utils.data.DataLoader(
        Squares(), 4, num_workers=2, multiprocessing_context=context
    )
    loaded, mapped = set(), set()
    deadline = time.monotonic() + SECONDS_A_ROUND * int(rounds)
    while time.monotonic() < deadline:
        loaded.add(sum(int(batch.sum()) for batch in loader))
        with context.Pool(2, maxtasksperchild=8) as pool:
            mapped.add(sum(pool.map(number, range(16))))
            pool.close()
            pool.join()
    with open(path, "w") as file:
        json.dump({"loaded": sorted(loaded), "mapped": sorted(mapped)}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
