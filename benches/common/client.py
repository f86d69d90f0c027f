"""A lean HTTP client for skewd: one kept-alive connection, with long Arrow results decoded as they arrive."""

import json
import socket
from io import BytesIO
from typing import Any, TypeVar

import pyarrow as pa

READ_AHEAD = 1 << 16
JSON, ARROW = "application/json", "application/vnd.apache.arrow.stream"
IPC_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)

Received = TypeVar("Received", bytes, int)


class Refused(Exception):
    """The daemon answered with an error."""


class Body:
    """The body of an answer, chunked or not, as a file that pyarrow can read. `start` has been received already."""

    closed = False

    def __init__(self, connection: socket.socket, start: bytes, length: int | None) -> None:
        self.connection, self.ahead = connection, BytesIO(start)
        self.left, self.more_chunks = length or 0, length is None

    def _line(self) -> bytes:
        line = self.ahead.readline()
        while not line.endswith(b"\n"):
            self.ahead = BytesIO(_arrived(self.connection.recv(READ_AHEAD)))
            line += self.ahead.readline()
        return line.strip()

    def _has_more(self) -> bool:
        if not self.left and self.more_chunks:
            # Each chunk but the first follows the line end of the one before.
            self.left = int(self._line() or self._line(), 16)
            if not self.left:
                self._line()
                self.more_chunks = False
        return self.left > 0

    def read(self, size: int) -> memoryview:
        # Arrow's allocator neither clears large buffers nor returns them to the system at once.
        out, filled = memoryview(pa.allocate_buffer(size) if size > 1 << 14 else bytearray(size)).cast("B"), 0
        while filled < size and self._has_more():
            space = out[filled : filled + self.left]
            count = self.ahead.readinto(space) or _arrived(self.connection.recv_into(space))
            filled += count
            self.left -= count
        return out[:filled]

    def rest(self) -> bytes:
        parts = []
        while self._has_more():
            parts.append(self.read(self.left))
        return b"".join(parts)


Content = bytes | memoryview | Body
"""A body whole if its length was given, or else still to be read."""


def _arrived(received: Received) -> Received:
    if not received:
        raise ConnectionError("the daemon closed the connection")
    return received


def _whole(content: Content) -> bytes:
    return content.rest() if isinstance(content, Body) else bytes(content)


class Client:
    """Runs its statements in one session."""

    def __init__(self, port: int, token: str) -> None:
        self.port, self.token = port, token
        self._connect()
        self.json_head, self.arrow_head = (self._head("POST /api/v1/sql", accept) for accept in (JSON, ARROW))
        self.statement = b'{"session":"%b","sql":%%b}' % self.post("sessions")["id"].encode()

    def _connect(self) -> None:
        self.socket = socket.create_connection(("127.0.0.1", self.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self) -> None:
        self.socket.close()

    def _head(self, target: str, accept: str) -> bytes:
        fields = f"Host: 127.0.0.1:{self.port}\r\nAuthorization: Bearer {self.token}\r\nAccept: {accept}"
        return f"{target} HTTP/1.1\r\n{fields}\r\nContent-Length: ".encode()

    def _send(self, request: bytes) -> bytes:
        self.socket.sendall(request)
        return _arrived(self.socket.recv(READ_AHEAD))

    def _exchange(self, head: bytes, content: bytes) -> Content:
        request = b"%b%d\r\n\r\n%b" % (head, len(content), content)
        try:
            received = self._send(request)
        except ConnectionError:  # The daemon had closed an idle or broken connection.
            self.close()
            self._connect()
            received = self._send(request)
        while (end := received.find(b"\r\n\r\n")) < 0:
            received += _arrived(self.socket.recv(READ_AHEAD))
        # The slice is a copy, and so is aligned as Arrow's buffers must be.
        start, at = received[end + 4 :], received.find(b"\r\ncontent-length:", 0, end)
        answer: Content
        if at < 0:
            answer = Body(self.socket, start, None)
        else:
            length = int(received[at + 17 : received.find(b"\r", at + 17)])
            answer = start if len(start) == length else Body(self.socket, start, length).read(length)
        if not received.startswith(b"HTTP/1.1 2"):
            raise Refused(json.loads(_whole(answer))["error"]["message"])
        return answer

    def get(self, path: str) -> bytes:
        return _whole(self._exchange(self._head(f"GET {path}", "*/*"), b""))

    def post(self, route: str) -> Any:
        return json.loads(_whole(self._exchange(self._head(f"POST /api/v1/{route}", JSON), b"{}")))

    def json(self, sql: str) -> Any:
        """The result of the last statement."""
        answer = self._exchange(self.json_head, self.statement % json.dumps(sql).encode())
        return json.loads(_whole(answer))["results"][-1]

    def arrow(self, sql: str) -> pa.Table:
        """The rows of the last statement."""
        answer = self._exchange(self.arrow_head, self.statement % json.dumps(sql).encode())
        if not isinstance(answer, Body):
            return pa.RecordBatchStreamReader(pa.BufferReader(answer), options=IPC_OPTIONS).read_all()
        try:
            return pa.RecordBatchStreamReader(answer, options=IPC_OPTIONS).read_all()
        finally:
            answer.rest()  # The next answer must not start with what is left of this one.
