"""What `valtiming data check` finds and reports."""
