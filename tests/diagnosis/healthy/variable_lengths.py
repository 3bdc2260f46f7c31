"""Train a sentence classifier on length-bucketed batches that vary fourfold in size."""

import random

import torch
from torch import nn

torch.set_num_threads(1)
VOCAB, DIM, BATCH = 2000, 256, 8


def batches():
    while True:
        longest = random.randint(32, 128)
        lengths = [random.randint(longest - 8, longest) for _ in range(BATCH)]
        texts = [torch.randint(1, VOCAB, (length,)) for length in lengths]
        yield nn.utils.rnn.pad_sequence(texts, batch_first=True), torch.randint(4, (BATCH,))


def main():
    embed, head = nn.Embedding(VOCAB, DIM, padding_idx=0), nn.Linear(DIM, 4)
    encoder = nn.TransformerEncoderLayer(DIM, 4, 1024, activation="gelu", batch_first=True)
    opt = torch.optim.AdamW(nn.ModuleList([embed, encoder, head]).parameters(), lr=1e-4)
    for step, (ids, labels) in enumerate(batches()):
        hidden = encoder(embed(ids), src_key_padding_mask=ids == 0)
        opt.zero_grad()
        nn.functional.cross_entropy(head(hidden[:, 0]), labels).backward()
        opt.step()
        if step == 4:
            print("ready", flush=True)


if __name__ == "__main__":
    main()
