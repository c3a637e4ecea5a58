"""Teach a tiny GPT-2 to count with Hugging Face's Trainer, and survive preemption.

Nothing here is for Mayfly, which can tell when Trainer has finished a checkpoint,
and brings the best one back with the newest.
"""

import argparse
from pathlib import Path

import torch
from torch.utils.data import Dataset
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainingArguments,
    set_seed,
)

TOKENS = 64
LENGTH = 16


class Counting(Dataset[dict[str, torch.Tensor]]):
    """Sequences that count up from any token, in each of some strides."""

    def __init__(self, *strides: int) -> None:
        self.strides = strides

    def __len__(self) -> int:
        return len(self.strides) * TOKENS

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        tokens = (index + torch.arange(LENGTH) * self.strides[index // TOKENS]) % TOKENS
        return {"input_ids": tokens, "labels": tokens}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoints", default="checkpoints")
    parser.add_argument("--resume", default="", help="a checkpoint's directory")
    parser.add_argument("--out", type=Path, default=Path("output"))
    args = parser.parse_args()

    # One thread adds numbers in one order, so that a run can be repeated exactly.
    torch.set_num_threads(1)
    set_seed(0)
    config = GPT2Config(
        vocab_size=TOKENS,
        n_positions=LENGTH,
        n_embd=32,
        n_layer=2,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = GPT2LMHeadModel(config)  # type: ignore[no-untyped-call]
    settings = TrainingArguments(
        output_dir=args.checkpoints,
        max_steps=60,
        learning_rate=3e-3,
        per_device_train_batch_size=4,
        save_steps=10,
        save_total_limit=2,
        eval_strategy="steps",
        eval_steps=10,
        load_best_model_at_end=True,
        logging_steps=10,
        disable_tqdm=True,
    )
    # It is judged on a stride that it never sees, so its best comes early.
    trainer = Trainer(
        model=model,
        args=settings,
        train_dataset=Counting(1, 2, 3, 4),
        eval_dataset=Counting(16),
    )
    # True would raise an error on the first attempt, which has no checkpoint.
    trainer.train(resume_from_checkpoint=args.resume or None)
    print("the best is", trainer.state.best_model_checkpoint)

    args.out.mkdir(parents=True, exist_ok=True)
    torch.save(model.state_dict(), args.out / "model.pt")


if __name__ == "__main__":
    main()
