"""A job of real ranks, each of which does what the test tells it to."""


def start_ranks(start, folder, count, before_import=lambda ranks: None):
    env = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": str(count)}
    ranks = [
        start("collectives", folder / "store", env=env | {"RANK": str(rank)})
        for rank in range(count)
    ]
    before_import(ranks)
    for rank in ranks:
        rank.send("join")
    for rank in ranks:
        rank.answer()
    return ranks
