"""The chaos test's agent. It replies to each prompt, and keeps its own record of what it was started for and sent."""

import json
import os
import signal
import subprocess
import sys
import time
import tty

LIFETIME_SECONDS = 900
# A hook that ran this long may have been cut off on a starved machine.
HOOK_DEADLINE_SECONDS = 0.44


def record(name: str, text: str) -> None:
    with open(os.path.join(os.environ["CHAOS_RECORDS"], name), "a") as file:
        file.write(f"{os.getpid()} {text}\n")


def hook(event: str, **fields: str) -> None:
    payload = json.dumps({"hook_event_name": event, "session_id": f"session-{os.getpid()}", **fields})
    while True:
        started = time.monotonic()
        subprocess.run([os.environ["AGENTHOST_BIN"], "hook", "--agent", "chaos", payload], check=True)
        if time.monotonic() - started < HOOK_DEADLINE_SECONDS:
            return


def main() -> None:
    signal.alarm(LIFETIME_SECONDS)
    record("launches", os.environ["CHAOS_KEY"])
    tty.setraw(0)
    os.write(1, b"\x1b[?2004h")
    hook("SessionStart")
    box = b""
    while key := sys.stdin.buffer.read(1):
        box = b"" if key == b"\x15" else (box + key).removesuffix(b"\x1b[200~").removesuffix(b"\x1b[201~")
        if key == b"\r":
            text, box = box.decode().strip(), b""
            if text:
                record("prompts", text)
                hook("UserPromptSubmit", prompt=text)
                os.write(1, f"{text}\r\n".encode())
                hook("Stop", last_assistant_message=f"re: {text}")


main()
