"""Decode on a worker thread with a KV cache that grows during a request and is dropped after it."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

torch.set_num_threads(1)
SAMPLES, HEADS, WIDTH, VOCAB = 32, 8, 512, 2000


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 2048), nn.GELU(), nn.Linear(2048, WIDTH))

    def forward(self, x, keys, values, position):
        q, k, v = self.qkv(self.norm(x)).view(SAMPLES, 3, HEADS, -1).unbind(1)
        keys[position], values[position] = k, v
        k, v = (past[: position + 1].permute(1, 2, 0, 3) for past in (keys, values))
        x = x + nn.functional.scaled_dot_product_attention(q.unsqueeze(2), k, v).flatten(1)
        return x + self.mlp(self.norm(x))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(4))
        self.head = nn.Linear(WIDTH, VOCAB)

    @torch.inference_mode()
    def generate(self, length):
        # Reserving the whole cache avoids a copy per token; it becomes resident as it is written.
        kv_cache = torch.empty(len(self.blocks), 2, length, SAMPLES, HEADS, WIDTH // HEADS)
        tokens = [torch.randint(VOCAB, (SAMPLES,))]
        for position in range(length):
            x = self.embed(tokens[-1])
            for block, (keys, values) in zip(self.blocks, kv_cache, strict=True):
                x = block(x, keys, values, position)
            tokens.append(torch.multinomial(self.head(x).softmax(1), 1).squeeze(1))
        return torch.stack(tokens, 1)


def main():
    model = Decoder().eval()
    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as engine:
        engine.submit(model.generate, 8).result()
        print("ready", flush=True)
        for request in itertools.count():
            answer = engine.submit(model.generate, random.randint(120, 240)).result()
            print(f"request {request}: {answer.numel()} tokens", flush=True)
            time.sleep(0.3)


if __name__ == "__main__":
    main()
