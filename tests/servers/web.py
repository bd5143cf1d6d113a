"""A web server on loopback that can also stand in for a user's proxy. Prints its port.

Arguments: a log file, and for HTTPS a PEM file with the certificate and its key.
"""

import contextlib
import gzip
import hashlib
import json
import os
import select
import socket
import ssl
import struct
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

BLOCK = bytes(range(256)) * 4096


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def note(self, line):
        with open(sys.argv[1], "a") as log:
            log.write(line + "\n")

    def start(self, status=200, reason=None, **headers):
        self.note(f"{self.command} {self.path} {json.dumps(dict(self.headers))}")
        self.send_response(status, reason)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def answer(self, text):
        self.start(Content_Length=len(text))
        self.wfile.write(text.encode())

    def mirror(self, body=b""):
        """Repeats the request in the body, and its key in the status line and a header too."""
        key = self.headers.get("Authorization", "none")
        data = json.dumps([self.path, dict(self.headers), body.decode()]).encode()
        if self.path.endswith("?gzip"):
            data = gzip.compress(data)
            self.start(reason=key, Key=key, Content_Length=len(data), Content_Encoding="gzip")
        elif self.path.endswith("?unsized"):
            self.start(reason=key, Key=key, Connection="close")
        else:
            self.start(reason=key, Key=key, Content_Length=len(data))
        self.wfile.write(data)

    do_TRACE = mirror

    def repository(self):
        """As much of git's dumb protocol as `ls-remote` needs, behind a login."""
        if "Authorization" not in self.headers:
            return self.start(401, WWW_Authenticate='Basic realm="git"', Content_Length=0)
        self.answer("ref: refs/heads/main\n" if self.path.endswith("HEAD") else f"{'1' * 40}\trefs/heads/main\n")

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/mirror":
            self.mirror()
        elif url.path.startswith("/repository"):
            self.repository()
        elif url.path == "/moved":
            self.start(302, Location=url.query, Content_Length=0)
        elif url.path == "/megabytes":
            self.start(Content_Length=int(url.query) * len(BLOCK))
            with contextlib.suppress(OSError):
                for _ in range(int(url.query)):
                    self.wfile.write(BLOCK)
                self.note("sent all")
        elif url.path == "/endless":
            self.start(Connection="close")
            with contextlib.suppress(OSError):
                while True:
                    self.wfile.write(b"more\n")
                    time.sleep(0.02)
            self.note("hung up")
        elif url.path == "/short":
            self.start(Content_Length=100)
            self.close_connection = True
        elif url.path == "/reset":
            self.start(Connection="close")
            self.wfile.write(b"the start")
            time.sleep(0.1)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            os.close(self.connection.detach())
        elif url.path == "/sloppy":
            self.wfile.write(b"HTTP/1.0 200 OK\nSpaced : a\nFolded: a\n b\n\nall the same")
            self.close_connection = True
        elif url.path == "/rates.csv":
            self.answer("city,rate\nOslo,2\nLima,3\n")
        elif url.path == "/rates.json":
            self.answer('{"Oslo": 2, "Lima": 3}')
        else:
            self.answer(f"pong {self.server.server_port}")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/mirror":
            return self.mirror(body)
        if self.path.startswith("/forbidden"):
            return self.start(403, Content_Length=0)
        self.answer(hashlib.sha256(body).hexdigest())

    def do_CONNECT(self):
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.start()
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)
        self.close_connection = True


ThreadingHTTPServer.request_queue_size = 512
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.handle_error = lambda *_: None
if len(sys.argv) > 2:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
