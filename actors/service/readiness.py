"""Whether a tree answers, and where, judged by the sockets that it really owns.

A stranger on the port therefore never counts, and a server on `::1` or on another port is found.
`look` says how things stand, and `wait_answering` looks until there is an address. Neither needs the other,
and both can be cancelled or run at the same time.
"""

import ipaddress
import math
from contextlib import suppress
from dataclasses import dataclass

import trio

from actors.process.tree import Listener, Tree
from actors.runtime.errors import Cause, Refusal
from actors.service import loopback
from actors.service.banner import Banner, Printed
from actors.service.knock import Knock
from actors.service.main_port import MainPort
from actors.service.vitals import Address

# We look again after a twentieth of the time so far: a server is seen at most 5% late, and a watcher
# that never listens costs next to nothing. Output, such as a banner, brings the next look forward.
POLL_SHARE = 0.05
MIN_POLL = 0.001
MAX_POLL = 10.0
# Between looks at a command that keeps printing, or at a port that may count soon.
BUSY_POLL = 0.1
# A server prints its address just after it begins to listen. One that has not named its port yet gets a
# quarter of its time so far to do so. What is up within milliseconds does not wait between the two.
BANNER_SHARE = 0.25
MIN_BANNER_WAIT = 0.005
MAX_BANNER_WAIT = 0.5
# The look that has found a server stands for one more within this time: that for the answer to its start.
FRESH = 0.003

OTHER_PORT = Cause("other-port", "it listens on {port}, not on {assigned}; use $PORT in the command")
MORE_PORTS = Cause("more-ports", "it also listens on {ports}")
EXPOSED = Cause("exposed", "it listens beyond loopback, so the network can reach it")
NOT_LISTENING = Cause("not-listening", "it is alive, but none of its processes accepts connections")


@dataclass(frozen=True)
class Sighting:
    """What one look has found. The tree answers if there is an `address`."""

    address: Address | None
    notes: tuple[str, ...]


class Readiness:
    """For one run. It exists before the tree does, so that it hears all of the output."""

    def __init__(self, assigned_port: int, *, told: bool) -> None:
        self._assigned_port = assigned_port
        self._banner = Banner()
        self._main_port = MainPort(assigned_port, self._banner, told=told)
        self._acceptance = _Acceptance()
        self._pause = _Pause()
        self._one_look = trio.Lock()
        self._last = Sighting(None, ())
        self._name_leads_to: dict[str, bool] = {}
        self._closed = False
        self._fresh_until = -math.inf

    def hear(self, output: bytes) -> None:
        self._banner.feed(output)
        self._pause.shorten()

    async def wait_answering(self, tree: Tree) -> Address:
        """For one task at a time."""
        began = trio.current_time()
        while (address := (await self.look(tree)).address) is None:
            limit = BUSY_POLL if self._main_port.undecided else MAX_POLL
            await self._pause.sleep(_within(MIN_POLL, (trio.current_time() - began) * POLL_SHARE, limit))
        patience = min((trio.current_time() - began) * BANNER_SHARE, MAX_BANNER_WAIT)
        if patience < MIN_BANNER_WAIT or address.port in self._banner.ports:
            self._fresh_until = trio.current_time() + FRESH
            return address
        with trio.move_on_after(patience):
            while address.port not in self._banner.ports:
                await self._pause.sleep(patience)
        return (await self.look(tree)).address or address

    async def look(self, tree: Tree) -> Sighting:
        """When we cannot look, for lack of descriptors, the last sighting stands."""
        fresh, self._fresh_until = trio.current_time() < self._fresh_until, -math.inf
        if fresh:
            return self._last
        async with self._one_look:
            with suppress(OSError):
                listeners = await self._listeners(tree)
                address = await self._find(tree, listeners)
                self._last = Sighting(address, self._notes(address, {it.port for it in listeners}))
            return self._last

    def close(self) -> None:
        self._closed = True
        self._main_port.close()
        self._acceptance.forget()

    async def _listeners(self, tree: Tree) -> list[Listener]:
        """With those first that `localhost` is surest to reach."""
        listeners = [] if self._closed else await tree.listeners()
        if self._closed:  # It may have closed meanwhile.
            return []
        order = {"127.0.0.1": 0, "::1": 1}
        return sorted(listeners, key=lambda it: order.get(loopback.reachable(it.address), len(order)))

    async def _find(self, tree: Tree, listeners: list[Listener]) -> Address | None:
        port = self._main_port.choose({it.port: loopback.reachable(it.address) for it in reversed(listeners)})
        main = [it for it in listeners if it.port == port]
        if port is None:
            self._acceptance.forget()
            return None
        if not await self._acceptance.check(main[0]):
            return None
        host = await self._host(tree, main)
        exposed = not all(ipaddress.ip_address(it.address).is_loopback for it in main)
        printed = self._banner.addresses.get(port, Printed())
        return Address(host, port, exposed, printed.scheme, printed.path)

    async def _host(self, tree: Tree, main: list[Listener]) -> str:
        number, port = loopback.reachable(main[0].address), main[0].port
        if number not in self._name_leads_to:
            self._name_leads_to[number] = await loopback.name_leads_to(number)
        if not self._name_leads_to[number]:
            return number
        try:
            if loopback.has_stranger(port, [it.address for it in main]):
                # It may be the tree itself, which has bound its second address since we looked.
                again = [it.address for it in await self._listeners(tree) if it.port == port]
                if loopback.has_stranger(port, again):
                    return number
        except Refusal:  # We cannot tell, so what we said last stands.
            return self._last.address.host if self._last.address else number
        return loopback.NAME

    def _notes(self, address: Address | None, ports: set[int]) -> tuple[str, ...]:
        assigned = self._assigned_port
        others = ", ".join(map(str, sorted(ports - {address.port if address else assigned})))
        if address is None and others and assigned not in ports:
            return (f"it is alive, but has only side ports ({others}); its server should listen on $PORT",)
        notes = []
        if address is None:
            notes.append(NOT_LISTENING())
        elif address.port != assigned:
            notes.append(OTHER_PORT(port=address.port, assigned=assigned))
        if others:
            notes.append(MORE_PORTS(ports=others))
        if address and address.exposed:
            notes.append(EXPOSED())
        return tuple(notes)


class _Acceptance:
    """A reloader keeps the socket open while its worker is dead, and only a connection can tell.

    Ours says nothing, so it shows in no log. It waits in the socket's queue until it is accepted, so one
    knock serves for as long as the holders stay the same.
    """

    def __init__(self) -> None:
        self._listener: Listener | None = None
        self._knock: Knock | None = None

    async def check(self, listener: Listener) -> bool:
        before = self._listener
        unchanged = before and (before.port, before.holders) == (listener.port, listener.holders)
        alone = before is None and len(listener.holders) == 1 and not listener.delegated
        if unchanged or alone:
            self._listener = listener
        else:
            knock = Knock(loopback.reachable(listener.address), listener.port)
            self.forget()
            self._listener, self._knock = listener, knock
            await knock.wait_briefly()
        try:
            if self._knock and self._knock.answer() is None:
                return False
        except OSError:
            self.forget()  # The socket has gone; the next look starts afresh.
        self._hang_up()
        return self._listener is not None

    def forget(self) -> None:
        self._listener = None
        self._hang_up()

    def _hang_up(self) -> None:
        if self._knock:
            self._knock.close()
            self._knock = None


class _Pause:
    """The sleep between two looks at a starting command, which its output cuts short."""

    def __init__(self) -> None:
        self._scope = trio.CancelScope()
        self._earliest = -math.inf

    async def sleep(self, seconds: float) -> None:
        self._earliest = trio.current_time() + _within(MIN_POLL, seconds / 10, BUSY_POLL)
        with trio.move_on_after(seconds) as self._scope:
            await trio.sleep_forever()

    def shorten(self) -> None:
        self._scope.deadline = min(self._scope.deadline, self._earliest)


def _within(least: float, value: float, most: float) -> float:
    return min(max(value, least), most)
