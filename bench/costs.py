"""What supervision costs, beside pm2. Takes about a minute."""

import os
import select
import socket
import subprocess
import time
from statistics import median

import psutil

from actors.process.linux.pidfd import Pidfd
from bench.support.report import print_machine, print_table, progress
from bench.support.stage import LISTEN, milliseconds, stage, start_listeners
from bench.support.supervisors import Pm2
from tests.support.processes import descendants

SERVICES = 20
COLD_STARTS = 15
KILLS = 10
STARTS = 40
IDLE_SECONDS = 20
CONNECT_POLL = 0.0002
# Before each start, so that none pays for what the other supervisor does after its own.
REST = 0.05


def cold_start():
    """From a running host's first step to the answer to its first `list`."""
    ours, theirs = [], []
    for _ in range(COLD_STARTS):
        with stage() as world:
            ours.append(milliseconds(lambda: world.client().services()))
        with stage() as world:
            theirs.append(milliseconds(lambda pm2: pm2.connect().call("list"), Pm2(world)))
    return median(ours), median(theirs)


def wait_accepting(port):
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(CONNECT_POLL)


def start_overhead():
    """From the call until the port is known to accept, less the same for the bare command.

    Returns ours and pm2's for a new service, then for a stopped one.
    """

    def bare(port):
        process = subprocess.Popen(LISTEN, shell=True, env=os.environ | {"PORT": str(port)})
        wait_accepting(port)
        return process

    def rested(*action, **options):
        time.sleep(REST)
        return milliseconds(*action, **options)

    def pm2_new(port):
        pm2.launch("web", LISTEN, {"PORT": port})
        wait_accepting(port)

    def pm2_again(port):
        pm2.call("restart", "web")
        wait_accepting(port)

    rounds = []
    with stage() as world:
        client, pm2, port = world.client(), Pm2(world).connect(), world.ports[-1]
        for _ in range(STARTS):
            time.sleep(REST)
            began = time.perf_counter()
            with bare(port) as process:
                times = [1000 * (time.perf_counter() - began)]
                process.kill()
            times.append(rested(client.service, "register", name="web", cmd=LISTEN))
            times.append(rested(pm2_new, port))
            client.serve("stop", id="web")
            pm2.stop(["web"])
            times.append(rested(client.service, "start", id="web"))
            times.append(rested(pm2_again, port))
            assert client.show("web")["status"] == "running"
            client.serve("remove", id="web")
            pm2.call("delete", "web")
            rounds.append(times)
    baseline, *others = map(median, zip(*rounds, strict=True))
    overheads = [it - baseline for it in others]
    return overheads[:2], overheads[2:]


def cpu_seconds(processes):
    # The kernel's clock of a process's CPU time, which counts nanoseconds where /proc counts ticks.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def at_rest():
    """The PSS in MiB, and the CPU in ms a second, of all that is not a service or a host."""
    with stage() as world:
        nursery = start_listeners(world, SERVICES).nursery
        ours = [nursery, *(it for it in descendants(nursery.pid) if it.name() != "perl")]
        pm2 = Pm2(world).connect()
        for port in world.ports[-SERVICES:]:
            pm2.launch(f"s{port}", LISTEN, {"PORT": port})
            wait_accepting(port)
        pm2.call("disconnect")
        pm2.host.terminate()
        sides = ours, [pm2.supervisor]
        time.sleep(2)
        before = [cpu_seconds(side) for side in sides]
        time.sleep(IDLE_SECONDS)
        cpu = [1000 * (cpu_seconds(it) - then) / IDLE_SECONDS for it, then in zip(sides, before, strict=True)]
        return [sum(it.memory_full_info().pss for it in side) / (1 << 20) for side in sides], cpu


def kill_to_gone():
    def kill_and_wait(host, pidfds):
        host.kill()
        for pidfd in pidfds:
            select.select([pidfd.descriptor], [], [])

    times = []
    for _ in range(KILLS):
        with stage() as world:
            client = start_listeners(world, SERVICES, own_host=True)
            pidfds = [Pidfd(service["pid"]) for service in client.services()]
            times.append(milliseconds(kill_and_wait, psutil.Process(client.process.pid), pidfds))
            for pidfd in pidfds:
                pidfd.close()
    return times


def compared(title, pair, unit, digits):
    ours, theirs = pair
    return [title, f"{ours:.{digits}f} {unit}", f"{theirs:.{digits}f} {unit}", f"{ours / theirs:.2f}"]


def main():
    progress("cold start")
    cold = cold_start()
    progress("start to ready")
    new, again = start_overhead()
    progress("at rest")
    memory, cpu = at_rest()
    progress("kill to gone")
    gone = kill_to_gone()
    print_table(
        ["", "dsh-nursery", Pm2.name, "Ratio"],
        [
            compared("Cold start, to the first answer", cold, "ms", 0),
            compared("Start-to-ready overhead, a new service", new, "ms", 1),
            compared("Start-to-ready overhead, a stopped service", again, "ms", 1),
            compared(f"Memory (PSS) with {SERVICES} services", memory, "MiB", 1),
            compared(f"Idle CPU with {SERVICES} services", cpu, "ms/s", 2),
            [
                f"Host killed, to the last of {SERVICES} services gone",
                f"{median(gone):.0f} ms (at worst {max(gone):.0f})",
                "they stay",
                "",
            ],
        ],
    )
    print_machine()


if __name__ == "__main__":
    main()
