"""A script that opens the source of each `--bind-fd` and then execs bubblewrap.

Given a path, bubblewrap follows links. Where an agent can write, it could swap one in and have any
folder of the machine mounted. An open descriptor cannot be swapped.
"""

import os
import signal
import sys

if __name__ == "__main__":
    argv = sys.argv[1:]
    for index in range(1, argv.index("--")):
        if argv[index - 1] in ("--bind-fd", "--ro-bind-fd"):
            descriptor = os.open(argv[index], os.O_PATH)
            if os.readlink(f"/proc/self/fd/{descriptor}") != argv[index]:  # noqa: PTH115
                sys.exit(f"{argv[index]} became a link while the sandbox was starting")
            os.set_inheritable(descriptor, True)
            argv[index] = str(descriptor)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and so would the command.
    os.execv(argv[0], argv)
