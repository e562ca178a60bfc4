"""The chaos test's agent. It replies to each prompt, and keeps its own record of what it was started for and sent."""

import contextlib
import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import time
import tty
from collections.abc import Iterator

LIFETIME_SECONDS = 900
# Longer than a hook gives itself.
STARVED_SECONDS = 0.7
# It reads on for this long after it is told to end, so that a prompt which was typed too late would run.
LINGER_SECONDS = 0.04
RECORDS = os.environ["CHAOS_RECORDS"]
IS_RESUMED = sys.argv[1:2] == ["--resume"]
# Of its first run, by which it is known after hibernation too.
FIRST_PID = int(sys.argv[2].removeprefix("session-")) if IS_RESUMED else os.getpid()


def record(name: str, text: str) -> None:
    with open(os.path.join(RECORDS, name), "a") as file:
        file.write(f"{FIRST_PID} {text}\n")


def take_order_to_starve() -> "tuple[float, bool] | None":
    """How long the hook runs before it is stopped, and whether it has its payload by then."""
    for name in os.listdir(RECORDS):
        if name.startswith("starve-"):
            try:
                os.unlink(os.path.join(RECORDS, name))
            except FileNotFoundError:
                continue
            _, micros, has_payload = name.split("-")
            return int(micros) / 1e6, has_payload == "1"
    return None


@contextlib.contextmanager
def gate() -> Iterator[None]:
    """The test holds this lock while it deletes what no hook can do without."""
    with open(os.path.join(RECORDS, "gate"), "a") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


def hook(event: str, **fields: str) -> None:
    """Runs the hook once, as a real agent does, whatever becomes of it."""
    payload = json.dumps({"hook_event_name": event, "session_id": f"session-{FIRST_PID}", **fields}).encode()
    order = take_order_to_starve()
    delay, has_payload = order or (0, True)
    command = ["/bin/sh", "-c", 'exec "$AGENTHOST_BIN" hook --agent chaos']
    with gate(), subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as child:
        if has_payload:
            give(child, payload)
        if order:
            time.sleep(delay)
            child.send_signal(signal.SIGSTOP)
            if not has_payload:
                give(child, payload)
            time.sleep(STARVED_SECONDS)
            if child.poll() is None:
                record("starved", event)
            child.send_signal(signal.SIGCONT)
    if child.returncode != 0:
        record("failed-hooks", f"{event} exited with {child.returncode}")


def give(child: subprocess.Popen, payload: bytes) -> None:
    with contextlib.suppress(BrokenPipeError), child.stdin:
        child.stdin.write(payload)


def main() -> None:
    signal.alarm(LIFETIME_SECONDS)
    # It may have inherited the limit that stands for a full disk.
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.getrlimit(resource.RLIMIT_FSIZE)[1],) * 2)
    key = os.environ["CHAOS_KEY"]
    record("wakes" if IS_RESUMED else "launches", key)
    alive = os.open(os.path.join(RECORDS, f"alive-{key}"), os.O_CREAT)
    try:
        fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        record("twins", key)
    fcntl.flock(alive, fcntl.LOCK_EX)
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, lambda *_: signal.setitimer(signal.ITIMER_REAL, LINGER_SECONDS))
    tty.setraw(0)
    os.write(1, b"\x1b[?2004h")
    hook("SessionStart")
    box = b""
    while byte := sys.stdin.buffer.read(1):
        box = b"" if byte == b"\x15" else (box + byte).removesuffix(b"\x1b[200~").removesuffix(b"\x1b[201~")
        if byte == b"\r":
            text, box = box.decode().strip(), b""
            if text:
                record("prompts", text)
                hook("UserPromptSubmit", prompt=text)
                record("runs", text)
                os.write(1, f"{text}\r\n".encode())
                hook("Stop", last_assistant_message=f"re: {text}")


main()
