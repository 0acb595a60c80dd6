"""A script for the three things that must happen in a program's own process or sandbox."""

import os
import signal
import socket
import sys
import threading
from pathlib import Path


def isolate(pid_file: str, names: str, *argv: str) -> None:
    """Become `argv`, in a process group of its own and with only these variables."""
    os.setsid()
    Path(pid_file).write_text(str(os.getpid()))
    os.execvpe(argv[0], argv, {name: os.environ[name] for name in names.split()})


def listen(socket_path: str, port: str, *argv: str) -> None:
    """Listen on a port of the sandbox's loopback, hand the socket out, and become `argv`."""
    with (
        socket.create_server(("127.0.0.1", int(port))) as listener,
        _connect(socket_path) as outside,
    ):
        socket.send_fds(outside, [b"."], [listener.fileno()])
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and so would `argv`.
        signal.signal(number, signal.SIG_DFL)
    os.execvp(argv[0], argv)


def relay(socket_path: str) -> None:
    """Join stdin and stdout to a socket."""
    outside = _connect(socket_path)

    def print_replies() -> None:
        with outside.makefile("rb") as replies:
            for line in replies:
                sys.stdout.buffer.write(line)
                sys.stdout.buffer.flush()

    threading.Thread(target=print_replies, daemon=True).start()
    for line in sys.stdin.buffer:
        outside.sendall(line)


def _connect(socket_path: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(socket_path)
    return connection


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except OSError as error:
        sys.exit(str(error))
