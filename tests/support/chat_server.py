"""An OpenAI-compatible endpoint on loopback that records what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def chat_server(answer=lambda question: "Yes.", status=200, location=None):
    """Yields the URL, and a list of each request's (headers, body)."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.headers, body))
            reply = {
                "choices": [{"message": {"role": "assistant", "content": answer(body["messages"][-1]["content"])}}]
            }
            refusal = {"error": {"message": f"Incorrect key: {self.headers['Authorization']}"}}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            if location:
                self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(json.dumps(reply if status == 200 else refusal).encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
