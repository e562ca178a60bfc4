"""The binary serves the dashboard by itself. What the page does is tested in client/web/e2e."""

import gzip
import re
import urllib.request

from support import paths
from support.sandbox import Sandbox


def test_the_binary_serves_the_whole_committed_page(sandbox: Sandbox) -> None:
    def fetch(path: str) -> bytes:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(origin + path) as response:
            return gzip.decompress(response.read())

    origin = sandbox.agenthost("dashboard", "--no-open").stdout.split("/#")[0]
    try:
        named = re.findall(r'(?:src|href)="/([^"]+)"', fetch("/").decode())
        assert "page.js" in named
        for name in [*named, "streams.js", "licenses.txt"]:
            assert fetch(f"/{name}") == gzip.decompress((paths.REPO / f"server/dashboard/{name}.gz").read_bytes())
    finally:
        sandbox.agenthost("stop")
