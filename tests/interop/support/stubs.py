"""Generates the Python package `agenthost.v1` from the proto files."""

import subprocess
import sys
from pathlib import Path

from support.paths import REPO


def generate(out: Path) -> None:
    protos = REPO / "proto"
    files = [str(file.relative_to(protos)) for file in protos.glob("agenthost/v1/*.proto")]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--python_out={out}", f"--grpc_python_out={out}"]
    subprocess.run([*protoc, *files], cwd=protos, check=True)
