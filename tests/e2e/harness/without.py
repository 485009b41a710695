"""Runs a command with a part of the kernel taken away: without.py PART COMMAND...

ipv6 fails as after booting with ipv6.disable=1, and io_uring as in a container. Without
send_queue, a socket does not tell how much it has yet to deliver, as under gVisor.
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
SYS_IOCTL = {"x86_64": 16, "aarch64": 29, "riscv64": 29}
SIOCOUTQ, SIOCOUTQNSD = 0x5411, 0x894B
SYS_IO_URING_SETUP = 425
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, FIRST_ARGUMENT, SECOND_ARGUMENT = 0, 16, 24
ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2


def prctl(*arguments):
    if ctypes.CDLL(None, use_errno=True).prctl(*map(ctypes.c_ulong, arguments)) < 0:
        sys.exit(os.strerror(ctypes.get_errno()))


def call_number(numbers):
    return numbers.get(platform.machine()) or sys.exit(f"{platform.machine()} is not known")


def refuse_ipv6():
    return [
        (JUMP_IF_EQUAL, 0, 3, call_number(SYS_SOCKET)),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (JUMP_IF_EQUAL, 0, 1, socket.AF_INET6),
        (RETURN, 0, 0, FAIL_WITH | errno.EAFNOSUPPORT),
    ]


def refuse_io_uring():
    return [(JUMP_IF_EQUAL, 0, 1, SYS_IO_URING_SETUP), (RETURN, 0, 0, FAIL_WITH | errno.EPERM)]


def refuse_send_queue():
    return [
        (JUMP_IF_EQUAL, 0, 4, call_number(SYS_IOCTL)),
        (LOAD, 0, 0, SECOND_ARGUMENT),
        (JUMP_IF_EQUAL, 1, 0, SIOCOUTQ),
        (JUMP_IF_EQUAL, 0, 1, SIOCOUTQNSD),
        (RETURN, 0, 0, FAIL_WITH | errno.ENOTTY),
    ]


def main():
    refusal = {"ipv6": refuse_ipv6, "io_uring": refuse_io_uring,
               "send_queue": refuse_send_queue}[sys.argv[1]]()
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
