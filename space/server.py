"""Starting the demo, with Gradio's ways of keeping or sending data turned off."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.inference.store import EXAMPLE
from valtiming.space.analysis import analyse
from valtiming.space.live import IDLE_SECONDS
from valtiming.space.settings import Settings


def serve(
    detector: Detector,
    settings: Settings | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Run until interrupted or terminated. `on_ready` is given the page's address."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted then too
    with suppress(KeyboardInterrupt), running(detector, settings or Settings(), host, port) as address:
        on_ready(address)
        threading.Event().wait()


@contextmanager
def running(detector: Detector, settings: Settings, host: str = "127.0.0.1", port: int | None = None) -> Iterator[str]:
    """Serve in the background, and yield the address. Uploads go to a folder that only this user can read."""
    with tempfile.TemporaryDirectory(prefix="valtiming-demo-") as uploads:
        os.environ.update(GRADIO_TEMP_DIR=uploads, GRADIO_ANALYTICS_ENABLED="False")
        from valtiming.space.page import LOOK, Page  # Gradio reads the environment as it is imported

        _warm_up(detector)
        page = Page(detector, settings)
        try:
            _, address, _ = page.blocks.queue(max_size=256).launch(
                server_name=host,
                server_port=port,
                prevent_thread_lock=True,
                quiet=True,
                share=False,
                ssr_mode=False,
                run_history=False,
                enable_monitoring=False,
                footer_links=[],
                max_file_size=f"{settings.max_megabytes}mb",
                allowed_paths=[str(EXAMPLE.resolve())],
                **LOOK,
            )
        except OSError as error:
            raise ValTimingError(f"cannot listen on {host}, port {port or 'any'}; choose another") from error
        stopped = threading.Event()

        def sweep() -> None:
            while not stopped.wait(IDLE_SECONDS):
                page.streams.forget_idle()

        threading.Thread(target=sweep, daemon=True).start()
        try:
            yield address
        finally:
            stopped.set()
            page.blocks.close(verbose=False)


def _warm_up(detector: Detector) -> None:
    """Do now what the first visitor would wait for: librosa compiles, and Gradio sets up matplotlib if it is there."""
    analyse(detector, Settings(), EXAMPLE)
    with suppress(ImportError):
        import matplotlib

        matplotlib.use("agg")
