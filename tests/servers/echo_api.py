"""Answers any request with what it received, on a free port of loopback, which it prints.

`echo_api.py LOG` notes each request's headers. A path under /files/ gives that file of the working directory, and one
under /private/ does so for a request with credentials. /to/URL redirects to a document at that URL.
"""

import contextlib
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Echo(BaseHTTPRequestHandler):
    def answer(self) -> None:
        with open(sys.argv[1], "a") as log:
            print(self.command, self.path, json.dumps(dict(self.headers)), file=log)
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode("latin-1")
        content = json.dumps([f"{self.command} {self.path}", self.headers["Content-Type"], body]).encode()
        is_refused = self.path.startswith("/private/") and not self.headers["Authorization"]
        if self.path.startswith(("/files/", "/private/")) and not is_refused:
            content = Path(Path(self.path).name).read_bytes()
        is_moved = self.path.startswith("/to/") and self.path.endswith(".json")
        self.send_response(401 if is_refused else 302 if is_moved else 200)
        if is_moved:
            self.send_header("Location", self.path.removeprefix("/to/"))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(content)

    do_GET = do_HEAD = do_OPTIONS = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Echo)
print(server.server_address[1], flush=True)
server.serve_forever()
