"""Bringing back the services that ran when the last nursery of this host was told to end."""

from contextlib import suppress

import msgspec
import trio

from actors.fleet.messages import FleetMessage, Owned, Start
from actors.host.messages import Announce, HostMessage
from actors.restart.resume.warning import warn
from actors.runtime.errors import Refusal
from actors.runtime.mailbox import LONGEST, Mailbox
from actors.sandbox.policy import Policy
from actors.service.states import Phase

LOSS = "Not every service came back; serve (action list) says why."

_WORTH_REVIVING = (Phase.STARTING, Phase.RUNNING, Phase.RESTARTING, Phase.BACKOFF)

# By id. One that runs in its caller's sandbox, and not as its row says, has that policy.
Running = dict[str, Policy | None]


async def running_services(fleet: Mailbox[FleetMessage]) -> Running:
    states = await fleet.ask(Owned())
    return {key: it.narrowed_to for key, it in states.items() if it.phase in _WORTH_REVIVING}


async def revive(fleet: Mailbox[FleetMessage], host: Mailbox[HostMessage], services: Running) -> bool:
    """Returns whether all have come back."""
    lost = set()

    async def start(wish: Start) -> None:
        try:
            await fleet.ask(wish, within=LONGEST)
        except Refusal as refusal:
            lost.add(wish.key)
            cause = str(refusal).partition("\n")[0]
            await warn(host, f"cannot bring {wish.key} back: {cause}")

    # These first, or one that is `after` them would start them with wider rights.
    for key, limit in services.items():
        if limit:
            await start(Start(key, wait=0, limit=limit))
    async with trio.open_nursery() as starts:
        for key in [it for it in services if it not in lost]:
            starts.start_soon(start, Start(key, limit=services[key]))
    return not lost


class Succession(msgspec.Struct, rename="camel"):
    """An edit of its config reloads the plugin, which carries this from one nursery to the next."""

    left_running: Running = {}

    async def take_up(self, fleet: Mailbox[FleetMessage], host: Mailbox[HostMessage]) -> None:
        all_back = await revive(fleet, host, self.left_running)
        self.left_running = {}
        if not all_back:
            with suppress(Refusal):
                await host.ask(Announce("reload", f"DSH has reloaded the plugin dsh-nursery. {LOSS}"))

    async def hand_on(self, fleet: Mailbox[FleetMessage]) -> Running:
        """A second edit may come before all are back from the first."""
        return self.left_running | await running_services(fleet)
