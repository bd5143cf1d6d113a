"""FastMCP's CodeMode in front of the servers in a config file."""

import asyncio
import json
import sys
from pathlib import Path

from fastmcp import Client
from fastmcp.experimental.transforms.code_mode import CodeMode
from fastmcp.server import create_proxy


async def serve(config: Path) -> None:
    # Given a connected client, the proxy does not reconnect for each call.
    async with Client(json.loads(config.read_text())) as connected:
        proxy = create_proxy(connected)
        proxy.add_transform(CodeMode(max_tool_calls=None))
        await proxy.run_async(show_banner=False)


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1])))
