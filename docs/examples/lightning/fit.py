"""Fit a curve with Lightning, and survive preemption.

Nothing here is for Mayfly, which can tell when Lightning has finished a checkpoint,
and brings the best one back with the newest.
"""

import argparse
from pathlib import Path

import torch
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Curve(LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 1))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        points, heights = batch
        return nn.functional.mse_loss(self.layers(points), heights)

    def validation_step(self, batch: list[torch.Tensor]) -> None:
        self.log("val_loss", self.training_step(batch))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-2)


def samples(points: torch.Tensor) -> DataLoader[tuple[torch.Tensor, ...]]:
    heights = points.prod(1, keepdim=True).sin()
    return DataLoader(TensorDataset(points, heights), batch_size=32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", default="checkpoints")
    parser.add_argument("--resume", default="", help="a checkpoint's file")
    parser.add_argument("--out", type=Path, default=Path("output"))
    args = parser.parse_args()

    # One thread adds numbers in one order, so that a run can be repeated exactly.
    torch.set_num_threads(1)
    seed_everything(0)
    training = samples(torch.randn(320, 2))
    # It is judged far from the points that it learns, so its best comes early.
    validation = samples(4 * torch.randn(64, 2))
    model = Curve()
    # It saves as an epoch ends: Lightning cannot resume an ordinary loader in the middle of one.
    newest = ModelCheckpoint(args.checkpoints, save_last="link")
    best = ModelCheckpoint(args.checkpoints, "best-{step}", monitor="val_loss")
    trainer = Trainer(
        max_epochs=6, callbacks=[best, newest], logger=False, enable_progress_bar=False
    )
    trainer.fit(model, training, validation, ckpt_path=args.resume or None)
    print("the best is", best.best_model_path)
    model = Curve.load_from_checkpoint(best.best_model_path)

    args.out.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), args.out / "model.pt")


if __name__ == "__main__":
    main()
