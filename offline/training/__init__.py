"""The training loop, with checkpoints, distributed training and tuning."""
