"""Trains until SIGTERM, and then needs its DataLoader and its stdout for a slow save. Any rank but the first fails."""

import os
import signal
import sys
import time
from pathlib import Path

import torch


def train(rank, method):
    heard, host = [], Path(os.environ["HOST"])
    signal.signal(signal.SIGTERM, lambda *_: heard.append(1))
    batches = iter(
        torch.utils.data.DataLoader(
            range(10**6), num_workers=1, multiprocessing_context=method
        )
    )
    next(batches)
    (host / f"ready-{rank}").write_text("yes")
    while not heard:
        time.sleep(0.01)
    if rank > 0:
        sys.exit(1)
    for _ in range(30):
        next(batches)
        time.sleep(0.1)
    print(f"saved after {len(heard)} signal")


if __name__ == "__main__":
    if "--spawn" in sys.argv:
        torch.multiprocessing.spawn(train, args=(sys.argv[1],), nprocs=2)
    else:
        train(
            int(os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0"))),
            sys.argv[1],
        )
