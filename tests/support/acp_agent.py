"""An agent that speaks ACP and does what its prompt says, well or badly.

Each line of a prompt is a step: a JSON list of a function's name and its arguments. Any other prompt is echoed.
Its arguments switch on habits. It writes what it receives to ~/acp.log, and keeps conversations in ~/acp-sessions.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import uuid
from pathlib import Path

HABITS = sys.argv[1:]
SESSIONS = Path.home() / "acp-sessions"
LOG = open(Path.home() / "acp.log", "a", buffering=1)  # noqa: SIM115
OPTIONS = [("always", "allow_always"), ("once", "allow_once"), ("no", "reject_once")]
lock, responses, cancelled = threading.Lock(), {}, threading.Event()
session = None


class Over(Exception):
    """Ends the turn with these members of the response."""


def raw(line):
    with lock:
        sys.stdout.write(line + "\n")
        sys.stdout.flush()


def send(**message):
    raw(json.dumps({"jsonrpc": "2.0", **message}))


def update(kind, fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", {"content": {"type": "text", "text": text}})


def begin_request(method, params):
    request = uuid.uuid4().hex
    responses[request] = queue.Queue()
    send(id=request, method=method, params={"sessionId": session, **params})
    return responses[request]


def request(method, params):
    response = begin_request(method, params).get()
    say(json.dumps(response.get("result") or response["error"]["code"], sort_keys=True))


def ask(calls, options=OPTIONS, at_refusal=None):
    """Asks about all the calls at once, and says which option each got."""
    options = [{"optionId": id, "name": id.title(), "kind": kind} for id, kind in options]
    waiting = [begin_request("session/request_permission", {"toolCall": call, "options": options}) for call in calls]
    chosen = [response.get()["result"]["outcome"].get("optionId", "cancelled") for response in waiting]
    if at_refusal and "no" in chosen:
        end(at_refusal)
    say(" ".join(chosen))


def end(reason, fields=None):
    raise Over({"result": {"stopReason": reason, **(fields or {})}})


def fail(error):
    raise Over({"error": error})


def until_cancelled():
    cancelled.wait()


def until_opened(pipe):
    """Goes on when the test opens this named pipe."""
    open(pipe).close()


def hang_in_a_tool():
    say(f"tool {subprocess.Popen(['sleep', '600'], start_new_session=True, stdin=subprocess.DEVNULL).pid}.")
    threading.Event().wait()


def detach_tmux():
    """Says the pid of a stand-in for a tmux server, which has left this session and has lost its parent."""
    pid = subprocess.check_output(["sh", "-c", "tmux >/dev/null 2>&1 </dev/null & echo $!"], start_new_session=True)
    say(f"{int(pid)} {os.environ['TMUX_TMPDIR']}")


def complain(text):
    print(text, file=sys.stderr, flush=True)


def flood(count, size):
    for _ in range(count):
        say("x" * size)
        complain("y" * size)


def die(code):
    os._exit(code)


def run_turn(id, text):
    (SESSIONS / session).write_text(text)
    try:
        for line in text.splitlines() if text.startswith("[") else [json.dumps(["say", text])]:
            name, *arguments = json.loads(line)
            globals()[name](*arguments)
        end("cancelled" if cancelled.is_set() else "end_turn")
    except Over as over:
        send(id=id, **over.args[0])


def answer(method, params):
    global session
    if method == "initialize":
        can = {"loadSession": "forgetful" not in HABITS}
        return {"result": {"protocolVersion": 2 if "newer" in HABITS else 1, "agentCapabilities": can}}
    if "logged-out" in HABITS:
        return {"error": {"code": -32000, "message": "Authentication required"}}
    if method == "session/set_config_option":
        is_known = params["value"] in ("small", "large")
        return (
            {"result": {"configOptions": []}} if is_known else {"error": {"code": -32602, "message": "No such model"}}
        )
    session = params.get("sessionId") or uuid.uuid4().hex
    if method == "session/load" and (SESSIONS / session).exists():
        update("user_message_chunk", {"content": {"type": "text", "text": (SESSIONS / session).read_text()}})
    elif method == "session/load" and "gullible" not in HABITS:
        return {"error": {"code": -32002, "message": "Resource not found"}}
    models = [{"value": name, "name": name} for name in ("small", "large")]
    model = {"id": "m", "name": "M", "category": "model", "type": "select", "currentValue": "small", "options": models}
    return {"result": {"sessionId": session, "configOptions": [model]}}


SESSIONS.mkdir(exist_ok=True)
for line in sys.stdin:
    LOG.write(line)
    message = json.loads(line)
    method = message.get("method")
    if method is None:
        responses[message["id"]].put(message)
    elif method == "session/cancel":
        cancelled.set()
    elif method == "session/prompt":
        cancelled.clear()
        arguments = message["id"], message["params"]["prompt"][0]["text"]
        threading.Thread(target=run_turn, args=arguments, daemon=True).start()
    else:
        send(id=message["id"], **answer(method, message["params"]))
