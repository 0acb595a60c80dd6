"""A script for what must happen in a program's own process or sandbox, before or beside it.

It imports little at the top, because `pin` delays the start of most sandboxed commands.
"""

import os
import signal
import sys


def pin(*argv: str) -> None:
    """Open the source of each `--bind-fd`, and become bubblewrap's command line `argv`.

    Given a path, bubblewrap follows links. Where an agent can write, it could swap one in and have
    any folder of the machine mounted. An open descriptor cannot be swapped.
    """
    pinned = list(argv)
    for index in range(1, argv.index("--")):
        if argv[index - 1] in ("--bind-fd", "--ro-bind-fd"):
            descriptor = os.open(argv[index], os.O_PATH)
            if os.readlink(f"/proc/self/fd/{descriptor}") != argv[index]:  # noqa: PTH115
                sys.exit(f"{argv[index]} became a link while the sandbox was starting")
            os.set_inheritable(descriptor, True)
            pinned[index] = str(descriptor)
    _become(*pinned)


def isolate(pid_file: str, names: str, *argv: str) -> None:
    """Become `argv`, in a process group of its own and with only these variables."""
    os.setsid()
    with open(pid_file, "w") as file:  # noqa: PTH123
        file.write(str(os.getpid()))
    _become(*argv, env={name: os.environ[name] for name in names.split()})


def listen(socket_path: str, port: str, *argv: str) -> None:
    """Listen on a port of the sandbox's loopback, hand the socket out, and become `argv`."""
    import socket

    with (
        socket.create_server(("127.0.0.1", int(port))) as listener,
        socket.socket(socket.AF_UNIX) as outside,
    ):
        outside.connect(socket_path)
        socket.send_fds(outside, [b"."], [listener.fileno()])
    _become(*argv)


def relay(socket_path: str) -> None:
    """Join stdin and stdout to a socket."""
    import socket
    import threading

    outside = socket.socket(socket.AF_UNIX)
    outside.connect(socket_path)

    def print_replies() -> None:
        with outside.makefile("rb") as replies:
            for line in replies:
                sys.stdout.buffer.write(line)
                sys.stdout.buffer.flush()

    threading.Thread(target=print_replies, daemon=True).start()
    for line in sys.stdin.buffer:
        outside.sendall(line)


def _become(*argv: str, env: dict[str, str] | None = None) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and so would `argv`.
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(argv[0], argv, os.environ if env is None else env)


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]](*sys.argv[2:])
    except OSError as error:
        sys.exit(str(error))
