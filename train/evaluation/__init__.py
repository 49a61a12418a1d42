"""Scores, their intervals and baselines, calibration, and the reports that show them."""
