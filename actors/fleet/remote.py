"""The services that other nurseries own."""

from contextlib import suppress

import trio

from actors.fleet.messages import AwaitRemoval, Owned, Stop
from actors.fleet.views import Service, out_of_reach
from actors.peers.claims import Claim, Unreachable
from actors.peers.discovery import Owner, Peer, live_peers
from actors.peers.wire import ask_peer
from actors.registry.rows import Row
from actors.runtime.errors import NoAnswer, Refusal
from actors.service.vitals import State
from actors.settings import Settings

# A nursery says what it owns in milliseconds. One that is suspended must not hold up every list for long.
PEER_PATIENCE = 2.0
# A claim that is just being taken or given up names nobody, for much less than this.
HANDOVER = 0.1


class RemoteServices:
    def __init__(self, settings: Settings, own_id: str | None = None) -> None:
        self._settings = settings
        self._own_id = own_id
        # No nursery needs longer to stop a service.
        self.stop_patience = settings.grace + PEER_PATIENCE

    async def owner_of(self, service_id: str) -> Peer | None:
        """None if the service is ours or nobody's. Raises `Unreachable`."""
        if Claim(self._settings.claim_dir, service_id).holder() is None:
            return None
        owners = await self._owners([service_id])
        if None in owners.values():
            raise Unreachable
        return owners.get(service_id)

    async def states(self, service_ids: list[str]) -> dict[str, tuple[State, Owner | None]]:
        """Of those services that others own."""
        if not service_ids:
            return {}
        try:
            owners = await self._owners(service_ids)
        except Refusal as refusal:
            return dict.fromkeys(service_ids, (State(error=str(refusal)), None))
        found: dict[str, tuple[State, Owner | None]] = {}

        async def ask(peer: Peer | None) -> None:
            wanted = [it for it in owners if owners[it] == peer]
            try:
                if peer is None:
                    raise Unreachable
                states = await ask_peer(
                    peer, Owned(wanted[0] if len(wanted) == 1 else None), within=PEER_PATIENCE
                )
            except Refusal as refusal:
                states = dict.fromkeys(wanted, out_of_reach(refusal))
            found.update({it: (states[it], peer.owner if peer else None) for it in wanted if it in states})

        async with trio.open_nursery() as calls:
            for peer in set(owners.values()):
                calls.start_soon(ask, peer)
        return found

    async def stop(self, service_id: str) -> Service | None:
        """None if no other nursery has it, or has it any more: one that is ending takes it along."""
        if owner := await self.owner_of(service_id):
            try:
                return await ask_peer(owner, Stop(service_id), within=self.stop_patience)
            except NoAnswer:
                await trio.sleep(HANDOVER)
                if await self.owner_of(service_id):
                    raise
        return None

    async def wait_removed(self, row: Row) -> None:
        """Have the owner of a row that we have deleted take note, and stop it."""
        try:
            for owner in self._named_owners([row.id]).values():
                # With the row gone, a nursery no longer says that the service is its own.
                for peer in [owner] if owner else self._peers():
                    await ask_peer(peer, AwaitRemoval(row.id), within=self.stop_patience)
                if owner := await self.owner_of(row.id):
                    raise NoAnswer(f"{owner} still holds it")
        except Refusal as refusal:
            raise Refusal(f"{row.name} is removed, but may still run: {refusal}") from None

    async def _owners(self, service_ids: list[str]) -> dict[str, Peer | None]:
        """Of those services that others hold. None stands for a nursery that cannot be reached."""
        owners = self._named_owners(service_ids)
        if None in owners.values():
            await trio.sleep(HANDOVER)
            owners = self._named_owners(service_ids)

        async def ask(peer: Peer) -> None:
            with suppress(Refusal):
                owned = await ask_peer(peer, Owned(), within=PEER_PATIENCE)
                owners.update({it: peer for it in owned if it in owners})

        if None in owners.values():  # A claim that was taken on a full disk names nobody.
            peers = self._peers()
            async with trio.open_nursery() as calls:
                for peer in peers:
                    calls.start_soon(ask, peer)
        return owners

    def _named_owners(self, service_ids: list[str]) -> dict[str, Peer | None]:
        holders = {it: Claim(self._settings.claim_dir, it).holder() for it in service_ids}
        if all(holder and holder == self._own_id for holder in holders.values()):
            return {}  # Our own must be stoppable with no descriptor left to look for others.
        peers = {peer.id: peer for peer in self._peers()}
        return {it: peers.get(by) for it, by in holders.items() if by is not None and by != self._own_id}

    def _peers(self) -> list[Peer]:
        return [peer for peer in live_peers(self._settings.peer_dir) if peer.id != self._own_id]
