"""Runs the conformance suite against each agent's newest release, and names what drifted.

    python tests/interop/drift.py [NAME...] [-- PYTEST_ARGS...]

The newest releases are installed beside the pinned ones. It exits with 1 if a case fails or a release cannot be tested.
"""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from support import paths
from support.releases import IN_A_TERMINAL, NEWEST, RELEASES, Release

SUITE = Path(__file__).with_name("test_conformance.py")


def install_newest(release: Release) -> bool:
    prefix = release.newest_prefix
    prefix.mkdir(parents=True, exist_ok=True)
    # Grok's package would write to the user's home.
    env = {"PATH": f"{paths.node().parent}:{os.environ['PATH']}", "GROK_HOME": str(prefix / "grok-home")}
    options = ["--prefix", str(prefix), "--save-exact", "--no-audit", "--no-fund", "--loglevel", "error"]
    command = ["npm", "install", *options, f"{release.package}@latest"]
    return subprocess.run(command, env=os.environ | env, stdout=sys.stderr, check=False).returncode == 0


def read_results(path: Path) -> tuple[int, dict[str, str]]:
    """How many cases ran, and the first line of each failure by its case."""
    cases = list(ElementTree.parse(path).iter("testcase")) if path.exists() else []
    failures = {
        case.attrib["name"]: fault.get("message", "").partition("\n")[0][:160]
        for case in cases
        for fault in case
        if fault.tag in ("failure", "error")
    }
    return len({case.attrib["name"] for case in cases}), failures


def check(release: Release, pytest_args: list[str]) -> tuple[bool, str]:
    """Whether it conforms, and its lines of the report."""
    if not install_newest(release):
        return False, f"{release.name}: {release.package}@latest could not be installed"
    results, log = release.newest_prefix / "results.xml", release.newest_prefix / "pytest.log"
    results.unlink(missing_ok=True)
    pinned, newest = release.pinned_version(), release.installed_version()
    print(f"Testing {release.package}@{newest}. Its output goes to {log}.", file=sys.stderr)
    with log.open("w") as output:
        command = [sys.executable, "-m", "pytest", str(SUITE), f"--junitxml={results}", *pytest_args]
        env = os.environ | {"AGENTHOST_TEST_AGENTS": release.name}
        status = subprocess.run(command, env=env, stdout=output, stderr=output, check=False).returncode
    ran, failures = read_results(results)
    versions = f"{newest}, as pinned" if newest == pinned else f"{pinned} -> {newest}"
    lines = [f"{release.name} {versions}: {ran - len(failures)} of {ran} cases pass"]
    lines += [f"  {case}: {why}" for case, why in failures.items()]
    if status and not failures:
        lines.append(f"  pytest exited with {status}: see {log}")
    return status == 0, "\n".join(lines)


def main(args: list[str]) -> int:
    split = args.index("--") if "--" in args else len(args)
    names, pytest_args = args[:split] or list(IN_A_TERMINAL), args[split + 1 :]
    known = [name for name, release in RELEASES.items() if release.is_from_npm]
    if not set(names) <= set(known):
        print(f"{__doc__}\nThe names are {', '.join(known)}.", file=sys.stderr)
        return 2
    paths.agenthost()
    os.environ[NEWEST] = "1"
    outcomes = [check(RELEASES[name], pytest_args) for name in names]
    print("\n".join(report for _, report in outcomes))
    return 0 if all(conforms for conforms, _ in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
