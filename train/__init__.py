"""Training: one Trainer a stage, run from recipes."""
