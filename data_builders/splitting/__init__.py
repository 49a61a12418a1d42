"""Splits that keep each speaker on one side."""
