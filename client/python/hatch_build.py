"""Generates `agenthost.v1` from the proto files, and the blocking client from the asynchronous one."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import unasync
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
PROTOS = HERE.parents[1] / "proto"
PACKAGE = HERE / "src/agenthost"
# Each client has its own.
HANDWRITTEN = ("__init__.py", "runtime.py")


class Generate(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An sdist comes with what was generated, and without the proto files.
        if not (HERE / "PKG-INFO").exists():
            generate_blocking_client(generate_stubs())


def generate_stubs() -> list[str]:
    """Returns the names of the services."""
    protos = sorted(str(file.relative_to(PROTOS)) for file in PROTOS.glob("agenthost/v1/*.proto"))
    shutil.rmtree(PACKAGE / "v1", ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        descriptors = Path(scratch, "descriptors")
        options = [f"--descriptor_set_out={descriptors}"]
        options += [f"--{kind}_out={PACKAGE.parent}" for kind in ("python", "grpc_python")]
        for kind, function in [("mypy", "main"), ("mypy_grpc", "grpc")]:
            # The plugins' own scripts are on PATH only in an activated environment.
            plugin = Path(scratch, f"protoc-gen-{kind}")
            code = f"from mypy_protobuf import main; main.{function}()"
            plugin.write_text(f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', code])}\n")
            plugin.chmod(0o700)
            options += [f"--plugin={plugin}", f"--{kind}_out=quiet:{PACKAGE.parent}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", "-I.", *options, *protos], cwd=PROTOS, check=True)
        files = FileDescriptorSet.FromString(descriptors.read_bytes()).file

    lines = ['"""Every message, enum and enum value of the API."""', ""]
    for file in files:
        names = [message.name for message in file.message_type]
        for enum in file.enum_type:
            names += [enum.name, *(value.name for value in enum.value)]
        lines += [f"from .{Path(file.name).stem}_pb2 import {name} as {name}" for name in names]
    (PACKAGE / "v1/__init__.py").write_text("\n".join(lines) + "\n")
    return [service.name for file in files for service in file.service]


def generate_blocking_client(services: list[str]) -> None:
    names = {"AsyncClient": "Client", "AsyncWatch": "Watch", "aclosing": "closing"}
    names |= {f"{service}AsyncStub": f"{service}Stub" for service in services}
    for stale in PACKAGE.glob("_sync/*.py"):
        if stale.name not in HANDWRITTEN:
            stale.unlink()
    sources = [str(file) for file in PACKAGE.glob("_async/*.py") if file.name not in HANDWRITTEN]
    unasync.unasync_files(sources, [unasync.Rule(f"{PACKAGE}/_async/", f"{PACKAGE}/_sync/", names)])
