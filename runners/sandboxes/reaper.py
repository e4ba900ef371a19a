"""A parent for a worker that has no PID namespace, which ends all that the worker started.

    python reaper.py OWNER MARK FOLDER COMMAND...

Linux hands a subreaper every orphan below it, even one that called `setsid`. This ends them all and
removes FOLDER, if that is not empty text, once the command ends, the process OWNER is gone, or
SIGUSR1 comes. It then exits as the command did. It imports only the standard library.

In case this process is itself killed, the command and all below it bear the number MARK, by which
the owner can find them. It is their limit on file locks: Linux has long ignored that limit, and
unlike a variable it outlasts a cleared environment.
"""

import ctypes
import os
import resource
import signal
import sys
import time

_SET_PARENT_DEATH_SIGNAL, _SET_DUMPABLE, _SET_CHILD_SUBREAPER = 1, 4, 36
RLIMIT_LOCKS = 10
_POLL_SECONDS = 0.1
_SECONDS_TO_CLEAN_UP = 1  # for a command whose owner is gone
_AWAITED = {signal.SIGCHLD, signal.SIGUSR1}
_IGNORED = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM}  # it must outlast what these end


def _become(command: list[str], mark: int) -> None:
    try:
        if resource.getrlimit(RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))
        os.setsid()
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
        for number in signal.SIGPIPE, signal.SIGXFSZ:  # which Python ignores
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _wait(child: int, owner: int) -> int:
    """Return the child's exit status, or that of a killed one if it is to be ended."""
    deadline = float("inf")
    while time.monotonic() < deadline:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        if os.getppid() != owner:
            deadline = min(deadline, time.monotonic() + _SECONDS_TO_CLEAN_UP)
        heard = signal.sigtimedwait(_AWAITED, 0 if pid else _POLL_SECONDS)
        if heard and heard.si_signo == signal.SIGUSR1:
            break
    return -signal.SIGKILL


def _end_descendants() -> None:
    """Kill our children until there are none: each one's own children become ours."""
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        if not sum(map(_kill_if_child, filter(str.isdigit, os.listdir("/proc")))):
            return  # those that are left belong to another user
        signal.sigtimedwait({signal.SIGCHLD}, _POLL_SECONDS)


def _kill_if_child(pid: str) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) != os.getpid():
                return False
        os.kill(int(pid), signal.SIGKILL)
    except (OSError, IndexError):
        return False
    return True


def main(owner: str, mark: str, folder: str, *command: str) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED | _IGNORED)
    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (child := os.fork()):
        _become(list(command), int(mark))
    os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # its owner reads to the end of the command's
    status = _wait(child, int(owner))
    _end_descendants()
    if folder:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
    if status < 0:
        prctl(_SET_DUMPABLE, 0, 0, 0, 0)
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
