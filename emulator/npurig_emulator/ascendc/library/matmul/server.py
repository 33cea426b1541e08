"""The cube core as it serves one vector core. It has clocks of its own, which only requests and answers order.

A card serves two vector cores in no fixed order, so each gets a server to itself, and a race between them shows.
"""

from __future__ import annotations

from collections import defaultdict, deque

from npurig.toolchain.operator_entry import system_workspace
from npurig_emulator.ascendc.hardware.clocks import FIX, MTE1, MTE3, SCALAR, Mark
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.core import operator_build
from npurig_emulator.ascendc.place import Place


class _Connection:
    server: Core | None = None
    last_request = Mark()
    uses_ssbuf = False


class _Pairs(defaultdict[tuple[int, str], deque[Mark]]):
    """What the two vector cores of a block tell each other about a product that they share."""

    def __init__(self) -> None:
        super().__init__(deque)


def connect(site: Site) -> Run:
    """`REGIST_MATMUL_OBJ`. The cube core returns from it, and does nothing more of its own."""
    place = site.place
    if site.chip.arch not in (2201, 3510):
        raise place.not_modelled(f"Matmul on the {site.chip.family}")

    def run(core: Core, workspace: Pointer) -> None:
        if core.team.size == 1:
            raise place.finding(
                "deadlock",
                "here a cube core serves its vector cores, and this kernel starts only one kind. Make it a mixed "
                "kernel, or define ASCENDC_CUBE_ONLY before matmul_intf.h",
            )
        if not core.seat.is_cube and core.state(_Connection).server is None:
            cube = core.partners[0]
            launch = core.blocks, core.tensors, core.observers, core.steps
            server = Core(
                core.chip, cube.block, *launch, scheduler=core.scheduler, shortcuts=core.shortcuts, team=core.team
            )
            server.block, server.control = ~core.block, cube.control
            connection = core.state(_Connection)
            connection.server, connection.uses_ssbuf = server, site.value("viaSsbuf") and core.team.vectors == 2
            if not connection.uses_ssbuf:
                _require_room_for_requests(core, site, workspace)

    return run


def _require_room_for_requests(core: Core, site: Site, workspace: Pointer) -> None:
    is_null = not workspace or (workspace == operator_build.UNNAMED and operator_build.is_workspace_null(core))
    if workspace == operator_build.UNNAMED and not is_null:  # a build may set one that the source does not show
        return
    needed, given = system_workspace(site.chip), 0 if is_null else workspace.buffer.data.size - workspace.offset
    if given < needed:
        where = "it is a null pointer" if is_null else f"{workspace.buffer} leaves it {given}"
        site.place.report(
            "out-of-bounds",
            f"a Matmul's requests pass through the system's workspace, which takes {needed} bytes, and {where}. "
            "Add GetLibApiWorkSpaceSize() to the workspace's size",
        )


def is_client(core: Core) -> bool:
    return core.state(_Connection).server is not None


def uses_ssbuf(client: Core) -> bool:
    """A 950 may be built to pass requests through a shared buffer. They then order only what the scalar unit knows."""
    return client.state(_Connection).uses_ssbuf


def announce(client: Core, pipe: int) -> None:
    """The server goes on only after what one of the client's pipes has been given so far."""
    pass_on(client, client.clocks.signal(pipe).seen_from_outside(client.block))


def pass_on(client: Core, mark: Mark) -> None:
    if server := client.state(_Connection).server:
        heed(server, mark)


def request(client: Core, site: Site) -> Core:
    """A request is usually a copy out of the UB. It follows earlier ones, and waits until the last has left."""
    connection, clocks = client.state(_Connection), client.clocks
    if (server := connection.server) is None:
        raise site.place.finding("matmul-misuse", f"{site.name} comes before REGIST_MATMUL_OBJ")
    if connection.uses_ssbuf:
        announce(client, SCALAR)
        return server
    clocks.wait(SCALAR, connection.last_request)
    clocks.order(MTE3, MTE3)
    connection.last_request = clocks.known(MTE3)
    heed(server, connection.last_request.reaching(SCALAR, clocks.now).seen_from_outside(client.block))
    return server


def operands_read(client: Core) -> Mark:
    """The server is done with what its products so far have taken from L1."""
    server = client.state(_Connection).server
    assert server
    return server.clocks.signal(MTE1).seen_from_outside(server.block).seen_from_inside(client.block)


def answer(server: Core) -> Mark:
    return server.clocks.signal(FIX).seen_from_outside(server.block)


def heed(core: Core, mark: Mark, pipe: int = SCALAR) -> None:
    core.clocks.wait(pipe, mark.seen_from_inside(core.block))


def tell_partner(client: Core, subject: str, mark: Mark) -> None:
    client.scheduler.state(_Pairs)[client.seat.block, subject].append(mark)


def hear_partner(client: Core, subject: str, place: Place) -> Mark:
    told = client.scheduler.state(_Pairs)[client.seat.block, subject]
    client.scheduler.wait(client.block, lambda: told, "its block's other vector core to call the shared Matmul", place)
    return told.popleft()
