"""What each caller may do: a session, and the holder of the limited token.

`hosted` says that DSH started the nursery. DSH confines its sessions, so one whose policy it does not give
is not taken for the user.
"""

import os

from actors.runtime.errors import Refusal
from actors.sandbox.policy import Policy

# That token lies in a file, which a sandboxed command can read. So nothing here introduces a command,
# changes a policy or opens something on the desktop.
LIMITED_TOKEN_MAY = frozenset(
    {"list", "logs", "events", "start", "stop", "restart", "up", "down", "restarts"}
)

# No command gets to see these fields, so a change of them in the panel leaves a row its policy.
HARMLESS_FIELDS = frozenset({"path", "auto_start", "keep_alive", "on_demand", "inject", "wake", "wake_on"})


def confinement_of(session: Policy | None, *, hosted: bool) -> Policy | None:
    """The sandbox that a session's calls must stay in, if any."""
    if session is None:
        return Policy("read-only", os.path.abspath(os.sep)) if hosted else None
    return session if session.confines else None


def policy_to_store(session: Policy | None, *, hosted: bool) -> Policy | None:
    """The policy of a command that a session registers."""
    if hosted and session is None:
        raise Refusal("DSH gave no sandbox policy for this session; enable its sandbox-policy plugin")
    return session
