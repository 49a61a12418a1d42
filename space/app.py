"""The Space's entry point. Its model is the variable VALTIMING_MODEL, or the folder `model` here, or the starter."""

import os
from pathlib import Path

import valtiming
from valtiming.space.server import serve

if __name__ == "__main__":
    bundled = Path(__file__).parent / "model"
    detector = valtiming.load(os.environ.get("VALTIMING_MODEL") or (bundled if bundled.is_dir() else None))
    serve(detector, host=os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"))  # the Hub sets it
