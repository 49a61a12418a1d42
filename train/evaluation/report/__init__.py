"""Scores as tables and sentences: for a terminal, a card, a paper or a page."""
