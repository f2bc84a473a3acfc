"""Drive native/tests/races.c, whose readers check every reading."""

import contextlib
import ctypes
import mmap
import subprocess

from support.tools import eventually

TOTAL = 10**9


class Board(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("acknowledged", "stop", "readings")]


def change(used):
    """Return the values that set GPU memory in use, and move the GPU's record in the state file.

    It moves because processes take room before it.
    """
    return {
        "memory.total_bytes": TOTAL,
        "memory.used_bytes": used,
        "memory.free_bytes": TOTAL - used,
        "processes": [{"pid": pid} for pid in range(used % 5)],
    }


def publish(node, used):
    node.do("set --gpu 0", *(f"{path}={value}" for path, value in change(used).items()))


@contextlib.contextmanager
def readers(node, folder, *command):
    """Run the readers, and yield the Board that this process shares with them."""
    node.do(f"fail --gpu 1 --mode lost --after-calls {2**62}")
    publish(node, 1)
    path = folder / "board"
    path.write_bytes(bytes(ctypes.sizeof(Board)))
    with path.open("r+b") as file:
        board = Board.from_buffer(mmap.mmap(file.fileno(), 0))
    with subprocess.Popen([*command, path], env=node.environment) as process:
        try:
            eventually(lambda: board.readings or process.poll() is not None)
            yield board
        finally:
            board.stop = 1
    assert process.returncode == 0


def race(node, folder, *command):
    """Publish 200 times, and now and then to a new file."""
    with readers(node, folder, *command) as board:
        for used in range(2, 202):
            if used % 20 == 0:
                node.state.unlink()
            publish(node, used)
            board.acknowledged = used
    return board.readings
