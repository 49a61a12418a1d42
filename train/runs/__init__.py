"""A training run: its plan, its folder, the rows that it held out, and its model's card."""
