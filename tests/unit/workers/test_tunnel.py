"""The frames that carry an agent's connections out of its sandbox."""

import io
import random
import socket

import pytest

from fleet_rlm.domain.threads import in_background
from fleet_rlm.workers.acp.guest.tunnel import CHUNK, DATA, HEADER, OPEN, Tunnel


@pytest.mark.parametrize("seed", range(5))
def test_connections_side_by_side_each_get_their_own_bytes_in_order(seed):
    chance, received, (near, far) = random.Random(seed), {}, socket.socketpair()

    def on_open(number):
        inner, outer = socket.socketpair()
        host.attach(number, inner)

        def read():
            with outer, outer.makefile("rb") as file:
                return file.read()

        received[number] = in_background(read)

    with near, far, far.makefile("rb") as incoming:
        guest, host = Tunnel(near.recv, near.sendall), Tunnel(incoming.read, far.sendall)
        receiving = in_background(lambda: host.receive(on_open))
        sent = {number: chance.randbytes(chance.choice([0, 1, 9, CHUNK, 3 * CHUNK + 1])) for number in range(6)}
        for number, data in sent.items():
            inner, outer = socket.socketpair()
            guest.send(number, OPEN)
            guest.attach(number, inner)
            in_background(lambda outer=outer, data=data: (outer.sendall(data), outer.close()))
        with near.makefile("rb") as closings:
            closings.read(HEADER.size * len(sent))
        assert {number: future.result(60) for number, future in received.items()} == sent
        near.shutdown(socket.SHUT_WR)
        receiving.result(60)


@pytest.mark.parametrize("seed", range(20))
def test_bytes_that_are_no_frames_end_the_tunnel_and_its_connections(seed):
    junk = HEADER.pack(0, DATA, 2) + b"ok" + random.Random(seed).randbytes(seed * 7)
    tunnel, (inner, outer) = Tunnel(io.BytesIO(junk).read, lambda _: None), socket.socketpair()
    tunnel.sockets[0] = inner
    with inner, outer, outer.makefile("rb") as file:
        tunnel.receive(lambda _: None)
        assert file.read() == b"ok"
