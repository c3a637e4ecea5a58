"""Tell the points inside a circle from those outside with Accelerate, and survive preemption.

Nothing here is for Mayfly, which can tell when save_state has finished a checkpoint.
"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator  # type: ignore[import-untyped]
from accelerate.utils import set_seed  # type: ignore[import-untyped]
from torch import nn

STEPS = 60
SAVE_EVERY = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    parser.add_argument("--resume", default="", help="a checkpoint's directory")
    parser.add_argument("--out", type=Path, default=Path("output"))
    args = parser.parse_args()

    # One thread adds numbers in one order, so that a run can be repeated exactly.
    torch.set_num_threads(1)
    accelerator = Accelerator(step_scheduler_with_optimizer=False)
    set_seed(0, device_specific=True)
    model = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 2))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    model, optimizer, schedule = accelerator.prepare(model, optimizer, schedule)
    if args.resume:
        # This brings back the random generators too, and so the place in the data.
        accelerator.load_state(args.resume)

    # The schedule has counted the steps that are done.
    for step in range(schedule.state_dict()["last_epoch"] + 1, STEPS + 1):
        points = torch.randn(64, 2, device=accelerator.device)
        inside = (points.norm(dim=1) < 1).long()
        loss = nn.functional.cross_entropy(model(points), inside)
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        schedule.step()
        if step % SAVE_EVERY == 0:
            accelerator.print(f"step {step} loss {loss.item():.3f}")
            accelerator.save_state(args.checkpoints / f"step-{step}")

    args.out.mkdir(parents=True, exist_ok=True)
    accelerator.save(accelerator.get_state_dict(model), args.out / "model.pt")


if __name__ == "__main__":
    main()
