"""Train a neural recommender; planted: negatives are found by scanning Python lists."""
# expect: python-bound

import random
import sys

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
USERS, ITEMS, SEEN, BATCH = 2000, 1000, 60, 256


def sample_negatives(histories):
    negatives = []
    for seen in histories:  # planted
        unseen = [item for item in range(ITEMS) if item not in seen]  # planted
        negatives.append(random.choice(unseen))
    return torch.tensor(negatives)


def main():
    history = torch.rand(USERS, ITEMS).topk(SEEN).indices
    user_emb, item_emb = nn.Embedding(USERS, 64), nn.Embedding(ITEMS, 64)
    tower = nn.Sequential(
        nn.Linear(128, 1024), nn.GELU(), nn.Linear(1024, 512), nn.GELU(), nn.Linear(512, 1)
    )
    opt = torch.optim.SGD([user_emb.weight, item_emb.weight, *tower.parameters()], lr=1e-2)
    for step in range(10**12):
        users = torch.randint(USERS, (BATCH,))
        pos = history[users, torch.randint(SEEN, (BATCH,))]
        if CURED:
            neg = torch.rand(BATCH, ITEMS).scatter_(1, history[users], -1.0).argmax(1)
        else:
            neg = sample_negatives(history[users].tolist())  # planted
        pairs = torch.cat([user_emb(users.repeat(2)), item_emb(torch.cat([pos, neg]))], dim=1)
        liked, other = tower(pairs).chunk(2)
        opt.zero_grad()
        nn.functional.softplus(other - liked).mean().backward()
        opt.step()
        if step == 1:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
