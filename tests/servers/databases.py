"""Starts PostgreSQL, Redis and a WebSocket server on loopback, until its input closes. Prints their ports.

For TLS, its argument is a PEM file with the certificate and its key. The programs are those beside this Python.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psycopg
from websockets.sync.server import serve

PROGRAMS = Path(sys.executable).parent
PASSWORD = "Pg-s3cret-4-tests"
# PostgreSQL refuses to run as root.
USER = 65534 if os.getuid() == 0 else os.getuid()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start(stack, folder, program, *arguments):
    process = subprocess.Popen([PROGRAMS / program, *arguments], cwd=folder, user=USER, stdout=subprocess.DEVNULL)
    stack.callback(process.wait)
    stack.callback(process.send_signal, signal.SIGINT)
    return process


def wait_for(process, connect):
    while process.poll() is None:
        with contextlib.suppress(OSError, psycopg.OperationalError):
            return connect().close()
        time.sleep(0.05)
    sys.exit(f"{process.args[0]} has ended")


def postgres(stack, folder):
    Path(folder, "password").write_text(PASSWORD)
    for pem in sys.argv[1:]:
        os.chmod(shutil.copy(pem, Path(folder, "tls.pem")), 0o600)
    for path in (folder, *Path(folder).iterdir()):
        os.chown(path, USER, -1)
    options = "--no-sync --no-locale --encoding UTF8 --auth scram-sha-256 --username app --pwfile password data"
    subprocess.run([PROGRAMS / "initdb", *options.split()], cwd=folder, user=USER, check=True, stdout=sys.stderr)
    port = free_port()
    settings = f"--port={port} --listen_addresses=127.0.0.1 --unix_socket_directories= --fsync=off"
    if sys.argv[1:]:
        settings += " --ssl=on --ssl_cert_file=../tls.pem --ssl_key_file=../tls.pem"
    process = start(stack, folder, "postgres", "-D", "data", *settings.split())
    wait_for(process, lambda: psycopg.connect(f"postgresql://app:{PASSWORD}@127.0.0.1:{port}/postgres"))
    return port


def redis(stack, folder):
    port = free_port()
    process = start(stack, folder, "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
    wait_for(process, lambda: socket.create_connection(("127.0.0.1", port)))
    return port


def websocket():
    """It first says which key it was given, and then repeats each message."""

    def talk(connection):
        connection.send(connection.request.headers.get("Authorization", "no key"))
        connection.send(connection.request.headers.get("Authorization", "")[::-1])
        for message in connection:
            connection.send(message.upper())

    server = serve(talk, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.socket.getsockname()[1]


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with contextlib.ExitStack() as stack:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    print(postgres(stack, folder), redis(stack, folder), websocket(), flush=True)
    sys.stdin.read()
os._exit(0)
