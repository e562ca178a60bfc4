"""Calls that outlast a restart of the host."""

from __future__ import annotations

import threading
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, TypeVar

import grpc

from .. import v1
from .._address import Address, Local
from .._clock import Outage
from .._errors import AgentHostError, from_rpc
from ..v1.agent_service_pb2_grpc import AgentServiceStub
from ..v1.host_service_pb2_grpc import HostServiceStub
from ..v1.terminal_service_pb2_grpc import TerminalServiceStub
from .runtime import rpc, sleep, to_thread

if TYPE_CHECKING:
    from ..v1.agent_service_pb2_grpc import AgentServiceAsyncStub

Request = TypeVar("Request")
Reply = TypeVar("Reply")

_OPTIONS = (
    # A large workspace's snapshot, or a long reply, is over the default of 4 MiB.
    ("grpc.max_receive_message_length", 256 << 20),
    # An error's message can hold an agent's screen.
    ("grpc.max_metadata_size", 1 << 20),
    # Pings make a call to a frozen or vanished host fail, where it would otherwise wait for ever.
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
    # By default gRPC waits up to two minutes to connect again, and shares that wait between clients.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # As for the command line, no proxy of the environment's gets the token.
    ("grpc.enable_http_proxy", 0),
)


class Connection:
    def __init__(self, address: Address, patience: float) -> None:
        self.address = address
        self.patience = patience
        self._lock = threading.Lock()
        # By target, which changes if the host that we start picks another folder.
        self._channels: dict[str, rpc.Channel] = {}
        self._is_closed = False
        self._has_answered = False
        self._was_lost = False

    @property
    def is_local(self) -> bool:
        return isinstance(self.address, Local)

    @property
    def channel(self) -> rpc.Channel:
        with self._lock:
            self._check_open()
            target, credentials = self.address.target(), self.address.credentials
            if target not in self._channels:
                self._channels[target] = (
                    rpc.secure_channel(target, credentials, _OPTIONS)
                    if credentials
                    else rpc.insecure_channel(target, _OPTIONS)
                )
            return self._channels[target]

    @property
    def agents(self) -> AgentServiceAsyncStub:
        return AgentServiceStub(self.channel)

    async def reach(self) -> None:
        """Comes first in each of the client's methods, and never in a retry: a host that was stopped stays so."""
        self._check_open()
        # A far host that has never answered may be a mistyped address, which must fail at once.
        is_patient = self._has_answered and not self.is_local
        try:
            await to_thread(self.address.ensure_host)
        except AgentHostError as error:
            if not (is_patient and error.is_disconnect):
                raise
        if not is_patient and not self.is_local:
            await self.call_once(HostServiceStub(self.channel).GetStatus, v1.GetStatusRequest())
        self._has_answered = True

    async def settle(self) -> None:
        """Comes before a call that is not repeated. After an outage gRPC refuses calls until it next connects."""
        if self._was_lost:
            await self.call(HostServiceStub(self.channel).GetStatus, v1.GetStatusRequest())
            self._was_lost = False

    async def call_once(self, method: rpc.UnaryUnaryMultiCallable[Request, Reply], request: Request) -> Reply:
        await self._prepare()
        try:
            return await method(request, metadata=self.address.metadata)
        except grpc.RpcError as error:
            raise self._explain(error) from None

    async def call(self, method: rpc.UnaryUnaryMultiCallable[Request, Reply], request: Request) -> Reply:
        """Repeats the call while the host is away, so it must be safe to repeat."""
        outage = None
        while True:
            try:
                return await self.call_once(method, request)
            except AgentHostError as error:
                outage = await self.pause(error, outage)

    async def pause(self, error: AgentHostError, outage: Outage | None) -> Outage:
        """Waits before the next try, or raises `error` if there is to be none."""
        outage = outage or Outage(self.patience)
        if not error.is_disconnect or outage.deadline.has_passed:
            raise error
        await sleep(outage.next_pause())
        return outage

    async def stream(
        self, method: rpc.UnaryStreamMultiCallable[Request, Reply], request: Request, timeout: float | None = None
    ) -> AsyncGenerator[Reply, None]:
        await self._prepare()
        call = method(request, metadata=self.address.metadata, timeout=timeout)
        try:
            async for message in call:
                yield message
        except grpc.RpcError as error:
            raise self._explain(error) from None
        finally:
            call.cancel()

    async def dispose(self, terminal_id: str) -> None:
        request = v1.DisposeTerminalRequest(terminal_id=terminal_id)
        await self.call(TerminalServiceStub(self.channel).DisposeTerminal, request)

    async def close(self) -> None:
        with self._lock:
            self._is_closed = True
        while self._channels:
            await self._channels.popitem()[1].close()
        await to_thread(self.address.close)

    async def _prepare(self) -> None:
        self._check_open()
        if self.address.must_reconnect:
            await to_thread(self.address.reconnect)

    def _explain(self, error: grpc.RpcError) -> AgentHostError:
        explained = from_rpc(error, self.address.name)
        self._was_lost |= explained.is_disconnect
        return explained

    def _check_open(self) -> None:
        if self._is_closed:
            raise AgentHostError("This client is closed. Make a new one.", "CLIENT_CLOSED", grpc.StatusCode.CANCELLED)
