"""The web demo: `valtiming demo` locally, and app.py on the Hub."""
