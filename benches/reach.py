"""PostgreSQL from a cell beside the same outside any sandbox, and HTTPS with a secret beside the same without.

It needs openssl, and the folder of `.ci/tools` that has the databases in SANDBOOK_TEST_DATABASES.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rig import PROJECT, Client, Target, headless, in_turns, milliseconds, place

CONNECT = (
    "import psycopg\ndb = psycopg.connect('postgresql://app:Pg-s3cret-4-tests@localhost:{}/postgres', autocommit=True)"
)
FILL = "db.execute('create table numbers as select n, md5(n::text) from generate_series(1, 1000000) as n')"
QUERIES = {
    "A million rows from PostgreSQL, ms": ("assert len(db.execute('select * from numbers').fetchall()) == 1e6", 1.3),
    "1,000 small queries, ms": ("for n in range(1000): assert db.execute('select %s', [n]).fetchone() == (n,)", 3),
}
# It runs each line of its input, and says when that is done.
OUTSIDE = "import sys\nfor line in sys.stdin: exec(eval(line)); print(flush=True)"
REQUESTS = """import http.client, os
link = http.client.HTTPSConnection('127.0.0.1', {})
for _ in range(1000):
    link.request('GET', '/', headers={{'Authorization': 'Bearer ' + os.environ.get('API_KEY', 'none')}})
    assert link.getresponse().read().startswith(b'pong')
link.close()"""
CERTIFICATE = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
)


@contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def first_port(server: subprocess.Popen[str]) -> int:
    assert server.stdout
    return int(server.stdout.readline().split()[0])


def run_outside(python: subprocess.Popen[str], code: str) -> None:
    assert python.stdin and python.stdout
    print(repr(code), file=python.stdin, flush=True)
    assert python.stdout.readline()


def time_cell(client: Client, code: str) -> float:
    return milliseconds(lambda: client.cell(f"{code}\nprint('done')", "done"))


def postgres(python: str) -> Iterator[Target]:
    with running(python, str(PROJECT / "tests/servers/databases.py")) as server, place() as environment:
        port = first_port(server)
        environment.update(SANDBOOK_PYTHON=python, SANDBOOK_ALLOW_HOST=f"localhost:{port}")
        with headless(environment) as client, running(python, "-c", OUTSIDE) as outside:
            run_outside(outside, f"{CONNECT.format(port)}\n{FILL}")
            time_cell(client, CONNECT.format(port))
            for work, (code, limit) in QUERIES.items():
                on_host = partial(milliseconds, partial(run_outside, outside, code))
                times = in_turns({"inside": partial(time_cell, client, code), "outside": on_host})
                yield Target(work, times["inside"], "outside a sandbox", times["outside"], limit)


def secret() -> Target:
    with tempfile.TemporaryDirectory() as folder, place() as environment:
        pem = f"{folder}/web.pem"
        subprocess.run(["openssl", *CERTIFICATE.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
        with running(sys.executable, str(PROJECT / "tests/servers/web.py"), os.devnull, pem) as server:
            port = first_port(server)
            environment.update(SSL_CERT_FILE=pem, API_KEY="sk-" + "k3" * 24)
            with (
                headless({**environment, "SANDBOOK_ALLOW_SECRET": f"API_KEY@127.0.0.1:{port}"}) as with_secret,
                headless({**environment, "SANDBOOK_ALLOW_HOST": f"127.0.0.1:{port}"}) as without,
            ):
                clients = {"with": with_secret, "without": without}
                times = in_turns({name: partial(time_cell, it, REQUESTS.format(port)) for name, it in clients.items()})
    return Target("1,000 HTTPS requests with a secret, ms", times["with"], "without", times["without"], 1.5)


def targets() -> list[Target]:
    folder = os.environ.get("SANDBOOK_TEST_DATABASES")
    if not folder:
        print("PostgreSQL is not measured: SANDBOOK_TEST_DATABASES is not set", file=sys.stderr)
    return [*(postgres(f"{folder}/bin/python") if folder else []), secret()]
