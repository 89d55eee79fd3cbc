"""terminal.py SCRIPT ANSWER...

Runs a shell script at a terminal of its own until a command fails, and types an answer at each password
prompt. The last answer is repeated. It prints what the terminal showed, and exits with the script's status.
"""

import os
import pty
import sys
import termios


def read(terminal):
    try:
        return os.read(terminal, 4096)
    except OSError:  # Linux gives EIO once the last program has closed the terminal.
        return b""


def main(script, *answers):
    child, terminal = pty.fork()
    if child == 0:
        os.execvp("bash", ["bash", "-e", script])
    shown, typed = b"", 0
    while output := read(terminal):
        shown += output
        echoes = termios.tcgetattr(terminal)[3] & termios.ECHO
        if shown.endswith(b": ") and not echoes:
            os.write(terminal, answers[min(typed, len(answers) - 1)].encode() + b"\n")
            typed += 1
    sys.stdout.buffer.write(shown.replace(b"\r\n", b"\n"))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
