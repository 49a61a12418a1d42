"""People's answers: who made each label, which label wins, and how far people agree."""
