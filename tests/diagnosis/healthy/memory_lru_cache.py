"""Rerank documents whose encodings sit in an lru_cache that takes minutes to reach its maxsize."""

import functools
import itertools
import random
import time

import numpy as np
import torch
from torch import nn

torch.set_num_threads(1)
DOCUMENTS, TOKENS, WIDTH = 200_000, 128, 256

embedding = nn.Embedding(8000, WIDTH)
encoder = nn.TransformerEncoderLayer(WIDTH, 4, 2048, batch_first=True).eval()


@functools.lru_cache(maxsize=5000)  # A full cache holds about 650 MB.
def encode_document(doc_id):
    tokens = torch.randint(8000, (1, TOKENS), generator=torch.Generator().manual_seed(doc_id))
    with torch.inference_mode():
        return encoder(embedding(tokens))[0].numpy().copy()


def rerank(query, candidates):
    encodings = torch.from_numpy(np.stack([encode_document(doc_id) for doc_id in candidates]))
    scores = (encodings @ query.T).amax(1).sum(1)
    return [candidates[i] for i in scores.argsort(descending=True).tolist()]


for request in itertools.count():
    # Three candidates come from the popular documents and one from the long tail.
    rerank(torch.randn(16, WIDTH), [*random.sample(range(20), 3), random.randrange(DOCUMENTS)])
    if request == 20:
        print("ready", flush=True)
    time.sleep(0.03)
