"""Starting the demo, with Gradio's ways of keeping or sending data turned off."""

import asyncio
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.inference.detector import Detector
from valtiming.inference.store import EXAMPLE
from valtiming.space.analysis import analyse
from valtiming.space.live import IDLE_SECONDS, LiveStreams
from valtiming.space.settings import AT_ONCE, MAX_UPLOADS, Settings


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
        while True:
            time.sleep(1)  # on Windows, Ctrl-C interrupts a sleep, but not a wait for a lock


@contextmanager
def running(detector: Detector, settings: Settings, host: str = "127.0.0.1", port: int | None = None) -> Iterator[str]:
    """Serve in the background, and yield the address. Uploads go to a folder that only this user can read."""
    with tempfile.TemporaryDirectory(prefix="valtiming-demo-") as folder:
        os.environ.update(GRADIO_TEMP_DIR=folder, GRADIO_ANALYTICS_ENABLED="False")
        from gradio import Server  # it reads the environment as it is imported

        from valtiming.space import routes
        from valtiming.space.api import Api
        from valtiming.space.uploads import Uploads

        analyse(detector, Settings(), EXAMPLE).lanes()  # librosa compiles, which the first visitor should not wait for
        app, streams = Server(openapi_url=None), LiveStreams(detector, settings)
        uploads, turns = Uploads(Path(folder), settings.max_megabytes), asyncio.Semaphore(AT_ONCE)
        routes.add_page(app, detector, settings)
        routes.add_recordings(app, detector, settings, uploads, turns)
        routes.add_live(app, streams, settings)
        api = Api(app, detector, settings, uploads, turns)
        try:
            _, address, _ = app.launch(
                server_name=host,
                server_port=port,
                prevent_thread_lock=True,
                quiet=True,
                share=False,
                ssr_mode=False,
                run_history=False,
                enable_monitoring=False,
                max_threads=MAX_UPLOADS,  # so that no uploaded file waits in Gradio's queue
                max_file_size=settings.max_megabytes * 2**20,  # which a client checks before it sends
            )
        except OSError as error:
            raise ValTimingError(f"cannot listen on {host}, port {port or 'any'}; choose another") from error
        stopped = threading.Event()

        def sweep() -> None:
            while not stopped.wait(IDLE_SECONDS):
                streams.forget_idle()
                uploads.forget_unclaimed()
                api.forget_unread()

        threading.Thread(target=sweep, daemon=True).start()
        try:
            yield address
        finally:
            stopped.set()
            app.get_blocks().close(verbose=False)
