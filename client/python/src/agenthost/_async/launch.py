"""Launches and prompts, with no field lost on an older host."""

from .. import v1
from .._errors import AgentHostError
from .connection import Connection


async def get_or_create(
    connection: Connection, request: v1.GetOrCreateRequest, has_chosen_folder: bool
) -> v1.GetOrCreateResponse:
    if any(
        [request.name, request.model, request.worktree, request.parent_terminal_id, request.HasField("close_after")]
    ):
        await _check_host(connection)
    if request.resume_session_id and not has_chosen_folder:
        listing = v1.ListResumableRequest(workspace_id=request.workspace_id)
        ended = (await connection.call(connection.agents.ListResumable, listing)).sessions
        # The host knows where it began. For any other conversation the current folder is the best guess.
        if any(it.agent_session_id == request.resume_session_id and it.cwd for it in ended):
            request.cwd = ""
    return await connection.call(connection.agents.GetOrCreate, request)


async def check_prompt(connection: Connection, request: v1.PromptRequest) -> None:
    """Comes before a launch, so that a malformed rule starts no agent."""
    if request.HasField("policy"):
        await connection.call(connection.agents.CheckPolicy, v1.CheckPolicyRequest(policy=request.policy))
    if request.retry_on_limit or request.HasField("not_before"):
        await _check_host(connection)


async def _check_host(connection: Connection) -> None:
    """A host passes over a field that it does not know. FindTurn came with these fields."""
    try:
        await connection.call(connection.agents.FindTurn, v1.FindTurnRequest())
    except AgentHostError as error:
        if error.is_disconnect or error.reason == "HOST_TOO_OLD":
            raise
