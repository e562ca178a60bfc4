"""The keyword arguments of the client's methods, and the requests that are made of them."""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict

from google.protobuf.timestamp_pb2 import Timestamp

from . import v1
from ._clock import Span, duration
from ._errors import invalid
from ._paths import StrPath

Response: TypeAlias = v1.Approve | v1.Deny | v1.QuestionOption | str | Mapping[str, str | Sequence[str]]
"""Yes, no, one of the question's options, an answer in words, or a form's values by `field_id`."""

# These describe the caller's terminal, and the agent runs in the host's.
_TERMINAL_VARIABLES = ("TERM", "COLORTERM")
# Python keeps bytes that are not UTF-8 as these, and the API cannot carry them.
_SURROGATE = re.compile("[\ud800-\udfff]")


class _PolicyOptions(TypedDict, total=False):
    allow: Sequence[str]
    deny: Sequence[str]
    otherwise: Literal["ask", "deny"]


class _StartOptions(_PolicyOptions, total=False):
    workspace: StrPath | None
    cwd: StrPath | None
    env: Mapping[str, str]
    name: str | None
    model: str | None
    definition: str | None
    command: str | None
    resume: str | None
    trust_workspace: bool
    launch_timeout: Span | None
    idle_timeout: Span | None
    hibernate_after: Span | None
    owner: str | None
    parent: str | None


class LaunchOptions(_StartOptions, total=False):
    """Which agent to reuse, and how to launch one. Each is as the flag of `agenthost get-or-create`."""

    worktree: str | None
    reuse_key: str | None
    keep_shell: bool
    close_after: Span | None


class PromptOptions(_PolicyOptions, total=False):
    """Each is as the field of `PromptRequest`."""

    request_id: str | None
    queue_timeout: Span | None
    refuse_if_busy: bool
    as_command: bool
    not_before: datetime | None
    retry_on_limit: bool


class AskOptions(LaunchOptions, PromptOptions, total=False):
    """The policy is the turn's."""


class RunOptions(_StartOptions, total=False):
    """Each is as the flag of `agenthost run`. `worktree=True` names the branch after the request id."""

    worktree: str | bool | None
    max_time: Span | None
    request_id: str | None
    retry_on_limit: bool
    keep: bool


def check_names(options: Mapping[str, object], known: frozenset[str]) -> None:
    """A misspelled `deny` must not pass in silence."""
    if unknown := options.keys() - known:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}. The options are {', '.join(sorted(known))}.")


def check_text(text: str) -> None:
    if not text.strip():
        raise invalid("The prompt is empty. Say what the agent is to do.")
    if _SURROGATE.search(text):
        raise invalid("The prompt holds bytes that are not UTF-8. Decode it with the right encoding.")


def launch(agent: str, options: LaunchOptions, is_local: bool) -> v1.GetOrCreateRequest:
    request = start(agent, options, is_local, options.get("close_after"))
    request.worktree = options.get("worktree") or ""
    request.reuse_key = options.get("reuse_key") or ""
    request.keep_shell = options.get("keep_shell", False)
    return request


def start(agent: str, options: _StartOptions, is_local: bool, close_after: Span | None) -> v1.GetOrCreateRequest:
    """On another machine the caller's folder and environment mean nothing, so only a local host gets them."""
    workspace_id = workspace(options.get("workspace"), is_local)
    own = {name: value for name, value in os.environ.items() if is_local and _is_passed(name, value)}
    return v1.GetOrCreateRequest(
        agent_id=agent,
        workspace_id=workspace_id,
        cwd=_cwd(options.get("cwd"), workspace_id, is_local),
        env={**own, **options.get("env", {})},
        name=options.get("name") or "",
        model=options.get("model") or "",
        definition_id=options.get("definition") or "",
        initial_command=options.get("command") or "",
        resume_session_id=options.get("resume") or "",
        trust_workspace=options.get("trust_workspace", False),
        timeout=duration(options.get("launch_timeout")),
        idle_timeout=duration(options.get("idle_timeout")),
        hibernate_after=duration(options.get("hibernate_after")),
        close_after=duration(close_after),
        owner_ui_session_id=options.get("owner") or "",
        origin_ui_session_id=options.get("owner") or own.get("AGENTHOST_ORIGIN_UI_SESSION_ID", ""),
        parent_terminal_id=options.get("parent") or "",
    )


def workspace(given: StrPath | None, is_local: bool) -> str:
    """A string is an id, and is compared exactly. A path is made absolute. None is the current git work tree."""
    if isinstance(given, str):
        return given
    if given is not None:
        return _text(_absolute(given) if is_local else given)
    here = _absolute(".")
    # `.git` is a file in a linked work tree or a submodule.
    trees = (it for it in (here, *here.parents) if os.path.isfile(it / ".git") or os.path.exists(it / ".git/HEAD"))
    return _text(next(trees, here))


def policy(options: _PolicyOptions, default: Literal["ask", "deny"] | None = None) -> v1.Policy | None:
    """None when nothing is given, so that the launch's or the definition's policy holds."""
    allow, deny, otherwise = options.get("allow", ()), options.get("deny", ()), options.get("otherwise", default)
    if otherwise not in ("ask", "deny", None):
        raise invalid(f'`otherwise` is {otherwise!r}. It takes "ask" or "deny".')
    if not (allow or deny or otherwise):
        return None
    rest = v1.OTHERWISE_DENY if otherwise == "deny" else v1.OTHERWISE_ASK
    return v1.Policy(allow=_strings(allow), deny=_strings(deny), otherwise=rest)


def prompt(text: str, options: PromptOptions) -> v1.PromptRequest:
    """It always has a request id, so the agent gets the text once however often the call is made."""
    check_text(text)
    return v1.PromptRequest(
        text=text,
        request_id=options.get("request_id") or secrets.token_hex(16),
        queue_timeout=duration(options.get("queue_timeout")),
        refuse_if_busy=options.get("refuse_if_busy", False),
        as_command=options.get("as_command", False),
        policy=policy(options),
        not_before=timestamp(options.get("not_before")),
        retry_on_limit=options.get("retry_on_limit", False),
    )


def respond(question: v1.Question, response: Response) -> v1.RespondRequest:
    request = v1.RespondRequest(terminal_id=question.terminal_id, question_id=question.question_id)
    match response:
        case v1.Approve():
            request.approve.SetInParent()
        case v1.Deny():
            request.deny.CopyFrom(response)
        case v1.QuestionOption():
            request.option_id = response.option_id
        case str():
            request.text = response
        case Mapping():
            request.answers.extend(v1.Answer(field_id=key, values=_strings(value)) for key, value in response.items())
        case _:
            raise TypeError(f"{response!r} is no response. Use Approve(), Deny(), an option, a string or a dict.")
    return request


def timestamp(moment: datetime | None) -> Timestamp | None:
    """One without a zone is in local time, as `datetime.now()` is. Protobuf would take it for UTC."""
    if moment is None:
        return None
    message = Timestamp()
    message.FromDatetime(moment.astimezone())
    return message


def _cwd(given: StrPath | None, workspace_id: str, is_local: bool) -> str:
    """Empty leaves it to the host."""
    if not is_local:
        return _text(given or "")
    folder = _absolute(given or ".")
    is_elsewhere = not given and os.path.isabs(workspace_id) and not folder.is_relative_to(workspace_id)
    return "" if is_elsewhere else _text(folder)


def _absolute(path: StrPath) -> Path:
    try:
        return Path(os.path.abspath(path))
    except FileNotFoundError:
        raise invalid("Cannot tell the current folder. Change to one that exists.") from None


def _text(path: StrPath) -> str:
    text = os.fspath(path)
    if _SURROGATE.search(text):
        raise invalid(f"The path {text!r} is not UTF-8, which the API needs. Use another folder.")
    return text


def _is_passed(name: str, value: str) -> bool:
    return name not in _TERMINAL_VARIABLES and "=" not in name and not _SURROGATE.search(name + value)


def _strings(given: str | Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
