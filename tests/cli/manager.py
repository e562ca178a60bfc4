"""Stands in for `systemctl --user` and `launchctl`. It reads the real file, and really runs its command."""

import json
import os
import plistlib
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

HOME = Path.home()
UNIT = HOME / ".config/systemd/user/agenthost.service"
DOMAIN = f"gui/{os.getuid()}"
# What the manager has read, whether it is enabled, and the pid. `fail` names a verb that is to fail.
LOADED, ENABLED, PID, FAIL = (HOME / f"manager.{name}" for name in ("loaded", "enabled", "pid", "fail"))


def words(line: str) -> list[str]:
    found = re.findall(r'"((?:\\.|[^"\\])*)"|(\S+)', line)
    return [re.sub(r"\\(.)|%(.)", lambda it: it[1] or {"%": "%"}[it[2]], quoted or bare) for quoted, bare in found]


def load_unit() -> None:
    lines = [line.split("=", 1) for line in UNIT.read_text().splitlines() if re.match(r"\w+=", line)]
    assert dict(lines)["KillMode"] == "process"
    program, *arguments = words(dict(lines)["ExecStart"])
    command = [program, *(re.sub(r"\$(\$|\w+)", lambda it: "$" * (it[1] == "$"), word) for word in arguments)]
    env = dict(words(value)[0].split("=", 1) for key, value in lines if key == "Environment")
    LOADED.write_text(json.dumps([command, env]))


def load_job(file: str) -> None:
    job = plistlib.loads(Path(file).read_bytes())
    assert job["AbandonProcessGroup"]
    assert job["ProcessType"] == "Interactive"
    assert Path(job["StandardErrorPath"]).parent.is_dir()
    LOADED.write_text(json.dumps([job["ProgramArguments"], job["EnvironmentVariables"]]))


def pid() -> int:
    known = PID.read_text() if PID.exists() else "0"
    try:
        return 0 if Path(f"/proc/{known}/stat").read_text().rpartition(")")[2].split()[0] == "Z" else int(known)
    except OSError:
        return 0


def start() -> None:
    if not pid():
        command, env = json.loads(LOADED.read_text())
        env |= {name: os.environ[name] for name in ("HOME", "TEST_SANDBOX")}
        with open(HOME / "manager.log", "a") as log:
            host = subprocess.Popen(command, env=env, cwd="/", stdout=log, stderr=log, start_new_session=True)
        PID.write_text(str(host.pid))


def stop() -> None:
    if running := pid():
        os.kill(running, signal.SIGTERM)
    while pid():
        time.sleep(0.01)


if FAIL.exists() and FAIL.read_text() in sys.argv:
    sys.exit("The manager says no.")

match [Path(sys.argv[0]).name, *(word.replace(DOMAIN, "gui") for word in sys.argv[1:])]:
    case ["systemctl", "--user", "show-environment"] | ["systemctl", "--user", "reset-failed", "agenthost.service"]:
        pass
    case ["systemctl", "--user", "daemon-reload"]:
        load_unit() if UNIT.exists() else LOADED.unlink(missing_ok=True)
    case ["systemctl", "--user", "enable", "agenthost.service"] | ["launchctl", "enable", "gui/agenthost"]:
        ENABLED.touch()
    case ["systemctl", "--user", "is-enabled", "agenthost.service"]:
        sys.exit(not ENABLED.exists())
    case ["systemctl", "--user", "start", "agenthost.service"] | ["launchctl", "kickstart", "gui/agenthost"]:
        start()
    case ["systemctl", "--user", "restart", "agenthost.service"]:
        stop()
        start()
    case ["systemctl", "--user", "disable", "--now", "agenthost.service"]:
        ENABLED.unlink(missing_ok=True)
        stop()
    case ["systemctl", "--user", "show", "--property=MainPID", "agenthost.service"]:
        print(f"MainPID={pid()}")
    case ["launchctl", "print", "gui"]:
        pass
    case ["launchctl", "print", "gui/agenthost"] if LOADED.exists():
        print(f"\tpid = {pid()}" if pid() else "\tstate = not running")
    case ["launchctl", "bootstrap", "gui", file] if not LOADED.exists():
        load_job(file)
        start()
    case ["launchctl", "bootout", "gui/agenthost"] if LOADED.exists():
        stop()
        LOADED.unlink()
    case refused:
        sys.exit(f"Cannot do {refused}")
