"""The README's examples, each run as a program of its own."""

import re
import sys

import pytest

from support import paths
from support.sandbox import Sandbox

EXAMPLES = re.findall(r"(?ms)^```python\n(.*?)^```", (paths.REPO / "client/python/README.md").read_text())


@pytest.mark.usefixtures("repository")
def test_each_example_runs_and_complains_of_nothing(sandbox: Sandbox) -> None:
    assert EXAMPLES
    for example in EXAMPLES:
        assert sandbox.run(sys.executable, "-c", example).stderr == "", example
