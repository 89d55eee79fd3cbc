"""Usage: type.py COMMAND LINE...  Runs a shell command at a terminal, and types a line at each prompt."""

import os
import pty
import sys

pid, terminal = pty.fork()
if pid == 0:
    os.execvp("sh", ["sh", "-c", sys.argv[1]])


def read() -> bytes:
    try:
        data = os.read(terminal, 4096)
    except OSError:  # The command has closed the terminal.
        return b""
    sys.stdout.buffer.write(data)
    return data


for line in sys.argv[2:]:
    while (shown := read()) and not shown.endswith(b": "):
        pass
    os.write(terminal, line.encode() + b"\n")
while read():
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
