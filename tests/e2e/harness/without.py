"""Runs a command with a part of the kernel taken away: without.py ipv6|io_uring COMMAND...

IPv6 fails as after booting with ipv6.disable=1, and io_uring as in a container.
"""

import ctypes
import errno
import os
import platform
import signal
import socket
import struct
import sys

SYS_SOCKET = {"x86_64": 41, "aarch64": 198, "riscv64": 198}
SYS_IO_URING_SETUP = 425
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, FIRST_ARGUMENT = 0, 16
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2


def prctl(*arguments):
    if ctypes.CDLL(None, use_errno=True).prctl(*map(ctypes.c_ulong, arguments)) < 0:
        sys.exit(os.strerror(ctypes.get_errno()))


def refuse_ipv6():
    if platform.machine() not in SYS_SOCKET:
        sys.exit(f"the number of socket(2) on {platform.machine()} is not known")
    return [
        (JUMP_IF_EQUAL, 0, 3, SYS_SOCKET[platform.machine()]),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (JUMP_IF_EQUAL, 0, 1, socket.AF_INET6),
        (RETURN, 0, 0, FAIL_WITH | errno.EAFNOSUPPORT),
    ]


def refuse_io_uring():
    return [(JUMP_IF_EQUAL, 0, 1, SYS_IO_URING_SETUP), (RETURN, 0, 0, FAIL_WITH | errno.EPERM)]


def main():
    refusal = {"ipv6": refuse_ipv6, "io_uring": refuse_io_uring}[sys.argv[1]]()
    steps = [(LOAD, 0, 0, CALL_NUMBER), *refusal, (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program), 0, 0)
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main()
