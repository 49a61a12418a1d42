"""From a corpus to the clips that a stage learns from."""
