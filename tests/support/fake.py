"""A scripted agent. It connects to its test, and calls one of its functions for each line of JSON it gets."""

import glob
import json
import os
import select
import signal
import socket
import subprocess
import sys
import termios
import time
import tty

# Ends an agent whose test was killed.
LIFETIME_SECONDS = 900
# A hook that ran this long may have given up on a starved host.
HOOK_DEADLINE_SECONDS = 0.4
SPOOL_PATIENCE_SECONDS = 5

unread = bytearray()
servers: list[subprocess.Popen[bytes]] = []
waiting_hooks: dict[int, subprocess.Popen[bytes]] = {}


def hook(arguments: list[str], stdin: str, env: dict[str, str]) -> None:
    hook_as(os.path.basename(sys.argv[0]), arguments, stdin, env)


def hook_as(agent: str, arguments: list[str], stdin: str, env: dict[str, str]) -> None:
    command = [os.environ["AGENTHOST_BIN"], "hook", "--agent", agent, *arguments]
    started = time.monotonic()
    subprocess.run(command, input=stdin.encode(), env={**os.environ, **env}, check=True)
    if time.monotonic() - started >= HOOK_DEADLINE_SECONDS:
        await_empty_spool()


def ask(stdin: str) -> int:
    """Starts a hook that waits for its answer."""
    command = [os.environ["AGENTHOST_BIN"], "hook", "--agent", os.path.basename(sys.argv[0]), "--answer"]
    hook = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert hook.stdin
    hook.stdin.write(stdin.encode())
    hook.stdin.close()
    waiting_hooks[hook.pid] = hook
    return hook.pid


def answer_of(pid: int) -> tuple[str, int]:
    hook = waiting_hooks.pop(pid)
    assert hook.stdout
    return hook.stdout.read().decode(), hook.wait()


def await_empty_spool() -> None:
    """A test expects a running host to have judged the event. With no host the spool stays, so the wait is bounded."""
    deadline = time.monotonic() + SPOOL_PATIENCE_SECONDS
    while glob.glob(f"{os.environ.get('AGENTHOST_SOCKET')}.spool/*") and time.monotonic() < deadline:
        time.sleep(0.01)


def show(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def raw_mode() -> None:
    tty.setraw(0, termios.TCSANOW)


def take(count: int) -> str:
    text = unread[:count].decode(errors="replace")
    del unread[:count]
    return text


def read_until(end: str) -> str:
    while end.encode() not in unread:
        unread.extend(os.read(0, 65536) or sys.exit("the terminal closed"))
    return take(unread.index(end.encode()) + len(end.encode()))


def typed() -> str:
    while select.select([0], [], [], 0)[0] and (data := os.read(0, 65536)):
        unread.extend(data)
    return take(len(unread))


def run(command: str) -> str:
    return subprocess.run(command, shell=True, stdout=subprocess.PIPE, text=True, check=False).stdout


def spawn(words: list[str], new_session: bool) -> int:
    null = subprocess.DEVNULL
    return subprocess.Popen(words, stdin=null, stdout=null, stderr=null, start_new_session=new_session).pid


def spawn_server(words: list[str]) -> int:
    """Starts a child as agents start an MCP server."""
    servers.append(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    return servers[-1].pid


def daemonize(words: list[str]) -> int:
    reader, writer = os.pipe()
    if (middle := os.fork()) == 0:
        os.write(writer, str(spawn(words, True)).encode())
        os._exit(0)
    os.close(writer)
    os.waitpid(middle, 0)
    with open(reader) as pipe:
        return int(pipe.read())


def ignore_signals(names: list[str]) -> None:
    for name in names:
        signal.signal(signal.Signals[name], signal.SIG_IGN)


def heed_signals(names: list[str]) -> None:
    for name in names:
        signal.signal(signal.Signals[name], signal.SIG_DFL)


def save_input_on_sigterm(path: str) -> None:
    def save(*_: object) -> None:
        with open(path, "w") as file:
            file.write(typed())
        os._exit(0)

    signal.signal(signal.SIGTERM, save)


def wipe_screen_on_hangup() -> None:
    def wipe(*_: object) -> None:
        show("\x1b[H\x1b[2Jgoodbye")
        hook([], json.dumps({"hook_event_name": "SessionEnd"}), {})
        os._exit(0)

    ignore_signals(["SIGTERM"])
    signal.signal(signal.SIGHUP, wipe)


def inherited_descriptors() -> list[int]:
    def is_inherited(descriptor: int) -> bool:
        # Python marks all that it opens itself close-on-exec.
        try:
            return os.get_inheritable(descriptor)
        except OSError:
            return False

    return sorted(filter(is_inherited, map(int, os.listdir("/dev/fd"))))


def leave(code: int) -> None:
    os._exit(code)


def main() -> None:
    signal.alarm(LIFETIME_SECONDS)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    link = socket.socket(socket.AF_UNIX)
    link.connect(os.path.join(os.environ["TEST_SANDBOX"], "fake.sock"))

    def send(value: object) -> None:
        link.sendall(json.dumps(value).encode() + b"\n")

    try:
        send({"pid": os.getpid(), "arguments": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()})
        for line in link.makefile("rb"):
            action, arguments = json.loads(line)
            try:
                send(globals()[action](*arguments))
            except (OSError, subprocess.SubprocessError, termios.error) as error:
                send({"error": repr(error)})
    except ConnectionError:
        pass
    # Exiting with the link would hide a host that fails to end its agents.
    while True:
        signal.pause()


main()
