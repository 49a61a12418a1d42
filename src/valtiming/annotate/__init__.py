"""`valtiming annotate`: a local page for labelling utterances by ear."""
