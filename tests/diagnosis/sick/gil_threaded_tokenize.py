"""Train a text classifier; planted: four threads hash n-grams in Python and share one GIL."""
# expect: gil-contention

import random
import string
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

CURED = "cured" in sys.argv
torch.set_num_threads(1)
BUCKETS, GRAM = 4096, 5


def hash_ngrams(text):
    ids = []
    for i in range(len(text) - GRAM + 1):  # planted
        h = 2166136261  # planted
        for ch in text[i : i + GRAM]:  # planted
            h = ((h ^ ord(ch)) * 16777619) & 0xFFFFFFFF  # planted
        ids.append(h % BUCKETS)  # planted
    return torch.tensor(ids)


def hash_in_threads(pool, texts):
    return torch.stack(list(pool.map(hash_ngrams, texts)))  # planted


def hash_batch(texts):
    chars = torch.frombuffer(bytearray("".join(texts), "ascii"), dtype=torch.uint8)
    h = 2166136261
    for column in chars.long().view(len(texts), -1).unfold(1, GRAM, 1).unbind(-1):
        h = ((column ^ h) * 16777619) & 0xFFFFFFFF
    return h % BUCKETS


def main():
    docs = ["".join(random.choices(string.ascii_lowercase + " ", k=25_000)) for _ in range(32)]
    model = nn.Sequential(nn.EmbeddingBag(BUCKETS, 128), nn.Linear(128, 4))
    opt = torch.optim.SGD(model.parameters(), lr=0.1)
    with ThreadPoolExecutor(4, thread_name_prefix="tok") as pool:  # planted
        for step in range(10**12):
            texts = random.sample(docs, 8)
            x = hash_batch(texts) if CURED else hash_in_threads(pool, texts)  # planted
            opt.zero_grad()
            nn.functional.cross_entropy(model(x), torch.randint(4, (8,))).backward()
            opt.step()
            if step == 1:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
