"""Gives one prompt to an agent in each of several workspaces at once, and prints their replies.

pip install ./client/python
python examples/fan_out.py claude "run the tests" ~/src/api ~/src/web
"""

import asyncio
import sys
from pathlib import Path

from agenthost import AsyncClient, Turn, v1


async def main(agent: str, prompt: str, *folders: str) -> bool:
    async with AsyncClient() as client:
        asked = (client.ask(agent, prompt, workspace=Path(folder)) for folder in folders)
        turns = await asyncio.gather(*asked, return_exceptions=True)
    replies = [it.reply if isinstance(it, Turn) and it.status == v1.TURN_STATUS_COMPLETED else None for it in turns]
    for folder, turn, reply in zip(folders, turns, replies, strict=True):
        # An agent's words must not act on the reader's terminal.
        text = "".join(
            it if it.isprintable() or it in "\n\t" else "?" for it in (str(turn) if reply is None else reply)
        )
        print(f"{folder}: {text}", file=sys.stderr if reply is None else sys.stdout)
    return None not in replies


if len(sys.argv) < 4:
    sys.exit("usage: fan_out.py AGENT PROMPT FOLDER...")
sys.exit(0 if asyncio.run(main(*sys.argv[1:])) else 1)
