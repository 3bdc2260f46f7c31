"""Train a small causal transformer from a loader that keeps up."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
VOCAB, SEQ, DIM = 2000, 64, 256


class LanguageModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.tok = nn.Embedding(VOCAB, DIM)
        self.pos = nn.Parameter(torch.zeros(SEQ, DIM))
        layer = nn.TransformerEncoderLayer(DIM, 4, 768, activation="gelu", batch_first=True)
        self.body = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(DIM, VOCAB)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(SEQ))

    def forward(self, ids):
        return self.head(self.body(self.tok(ids) + self.pos, mask=self.mask, is_causal=True))


def main():
    model = LanguageModel()
    opt = torch.optim.AdamW(model.parameters(), lr=3e-4)
    data = TensorDataset(torch.randint(VOCAB, (16_384, SEQ + 1)))
    loader = DataLoader(data, batch_size=8, shuffle=True, num_workers=1, persistent_workers=True)
    for epoch in range(10**9):
        for step, (ids,) in enumerate(loader):
            logits = model(ids[:, :-1])
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
            opt.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            opt.step()
            if epoch == 0 and step == 2:
                print("ready", flush=True)


if __name__ == "__main__":
    main()
