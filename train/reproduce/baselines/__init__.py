"""Table 2's language models, which read a transcript and hear nothing."""
