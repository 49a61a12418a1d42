"""Who says what and when, from subtitles, Whisper, diarisers, annotation tiers and tables."""
