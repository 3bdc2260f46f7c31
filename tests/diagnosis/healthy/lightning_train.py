"""Train a denoising autoencoder with Lightning."""

import lightning.pytorch as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)


class Autoencoder(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 128))
        self.decoder = nn.Sequential(nn.Linear(128, 1024), nn.GELU(), nn.Linear(1024, 256))

    def training_step(self, batch, batch_idx):
        (x,) = batch
        loss = nn.functional.mse_loss(self.decoder(self.encoder(x + 0.3 * torch.randn_like(x))), x)
        self.log("loss", loss, batch_size=len(x))
        return loss

    def on_train_batch_end(self, outputs, batch, batch_idx):
        if self.current_epoch == 0 and batch_idx == 1:
            print("ready", flush=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=3e-4)


def main():
    clips = TensorDataset(torch.randn(2048, 32, 256))
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=1,
        max_epochs=-1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Autoencoder(), DataLoader(clips, batch_size=32, shuffle=True))


if __name__ == "__main__":
    main()
