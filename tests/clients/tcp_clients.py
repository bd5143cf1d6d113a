"""Real clients, none of them told about a proxy. Arguments: a name, and the ports of `databases.py` and `web.py`."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import aiohttp
import asyncpg
import psycopg
import redis
import urllib3
from websockets.sync.client import connect

name, postgres_port, redis_port, websocket_port, https_port = sys.argv[1:]
database = f"postgresql://app@{name}:{postgres_port}/postgres?sslmode=verify-full"
database += "&sslrootcert=" + os.environ["SSL_CERT_FILE"]
IS_ENCRYPTED = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"
web = f"https://{name}:{https_port}"
websocket = f"ws://{name}:{websocket_port}"


async def with_asyncio():
    connection = await asyncpg.connect(database)
    print("asyncpg", await connection.fetchval(IS_ENCRYPTED))
    await connection.close()
    async with aiohttp.ClientSession() as session:
        answers = await asyncio.gather(*(session.get(web) for _ in range(5)))
        print("aiohttp", {(await answer.text())[:4] for answer in answers})
    for trust_env in (False, True):
        async with aiohttp.ClientSession(trust_env=trust_env) as session:
            proxy = os.environ["http_proxy"] if trust_env else None
            async with session.ws_connect(websocket, proxy=proxy) as socket:
                print("aiohttp's websocket", await socket.receive_str())


with psycopg.connect(database) as connection:
    rows = connection.execute("select generate_series(1, 100000)").fetchall()
    print("psycopg", connection.execute(IS_ENCRYPTED).fetchone()[0], sum(row[0] for row in rows))
print("redis", redis.Redis(name, int(redis_port)).ping())
print("urllib3", urllib3.request("GET", web).data[:4])
with connect(websocket) as socket:
    socket.send("hi")
    print("websockets", [socket.recv() for _ in range(3)][-1])
asyncio.run(with_asyncio())
fetch = f"fetch('{web}').then(answer => answer.text()).then(text => console.log('node', text))"
subprocess.run([Path(sys.executable).with_name("node"), "-e", fetch], check=True)
