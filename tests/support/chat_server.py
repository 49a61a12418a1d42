"""An OpenAI-compatible endpoint on loopback that records what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def chat_server(answer=lambda question: "Yes.", status=200, location=None, refuse=None):
    """Yields the URL, and a list of each request's (headers, body).

    `answer` gives the reply to a question; None is one that was cut off. `refuse` gives the error for a body, if any.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.headers, body))
            error = refuse(body) if refuse else {"message": f"Incorrect key: {self.headers['Authorization']}"}
            refused = status != 200 and error
            text = None if refused else answer(body["messages"][-1]["content"])
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop" if text else "length"}
            self.send_response(status if refused else 200)
            self.send_header("Content-Type", "application/json")
            if location:
                self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(json.dumps({"error": error} if refused else {"choices": [choice]}).encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            server.shutdown()
