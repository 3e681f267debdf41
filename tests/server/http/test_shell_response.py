"""The response that carries a shell's frames."""

import asyncio
import socket

from bringup.server.http.api.shells import ShellResponse
from bringup.worker.shell.frames import FrameKind, frame


def test_input_for_a_shell_that_has_just_ended_loses_neither_its_output_nor_its_exit_code():
    ours, shell = socket.socketpair()
    last_frames = frame(FrameKind.STDOUT, b"done\n") + frame(FrameKind.EXIT, b"\x03")
    sent = []

    async def send(message):
        sent.append(message.get("body", b""))

    async def respond():
        response = ShellResponse(None, ours)
        await response.send_input(frame(FrameKind.INPUT, b"never read"))
        shell.sendall(last_frames)
        shell.close()
        await response.send_input(frame(FrameKind.HEARTBEAT))
        await response({"type": "http"}, asyncio.Event().wait, send)
        await response.send_input(frame(FrameKind.HEARTBEAT))

    asyncio.run(respond())
    assert (b"".join(sent), ours.fileno()) == (last_frames, -1)
