"""Train a wide denoiser with Lightning; planted: an unfused AdamW update for every two samples."""
# expect: optimizer-bound

import sys

import lightning.pytorch as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CURED = "cured" in sys.argv
torch.set_num_threads(1)
BATCH = 192 if CURED else 2  # planted


class Denoiser(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(1024, 1024) for _ in range(7))

    def training_step(self, batch, batch_idx):
        (clean,) = batch
        x = clean + torch.randn_like(clean)
        for block in self.blocks:
            x = x + torch.tanh(block(x))
        return nn.functional.mse_loss(x, clean)

    def on_train_batch_end(self, outputs, batch, batch_idx):
        if self.current_epoch == 0 and batch_idx == 1:
            print("ready", flush=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-4, amsgrad=True, fused=CURED)  # planted


def main():
    data = TensorDataset(torch.randn(9600, 1024))
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=1,
        max_epochs=-1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Denoiser(), DataLoader(data, batch_size=BATCH, shuffle=True))  # planted


if __name__ == "__main__":
    main()
