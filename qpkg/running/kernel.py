"""Execute a notebook with papermill, in a kernel of this very Python."""

import builtins
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec
from nbclient.exceptions import DeadKernelError
from traitlets.config import Config

from qpkg.errors import TooFew

# A kernel reports an error by name. These explain themselves, and need no traceback.
PLAIN_ERRORS: dict[str, type[Exception]] = {
    name: kind
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, OSError)
} | dict.fromkeys(["ValueError", "TooLarge"], ValueError)
PLAIN_ERRORS["TooFew"] = TooFew
# Huge pages speed torch up on the CPU, and our progress bars are text.
SETTINGS = {"THP_MEM_ALLOC_ENABLE": "1", "PYTHONWARNINGS": "ignore:IProgress"}


def execute(notebook: Any, name: str, *, environment: Mapping[str, str]) -> Any:
    """Return the executed notebook without timings or progress bars, or None if it left early."""
    logging.getLogger("papermill").disabled = True  # whatever it would log, it also raises
    started: list[AsyncKernelManager] = []

    class OwnKernel(AsyncKernelManager):
        @property
        def kernel_spec(self) -> KernelSpec:
            # A kernel that is looked up by name may belong to another Python.
            started.append(self)
            launch = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
            return KernelSpec(argv=launch, env=settings, language="python")

        async def _async_interrupt_kernel(self) -> None:
            """Shutting down interrupts first, which an idle kernel reports as an error."""

    with tempfile.TemporaryDirectory() as scratch, _stopping(started):
        # An empty profile keeps out the user's start-up scripts, and keeps no history.
        settings = {k: v for k, v in SETTINGS.items() if k not in os.environ}
        settings |= {"IPYTHONDIR": scratch}
        settings |= {k: v.replace("$", "$$") for k, v in environment.items()}
        # Sockets in a private folder keep the data off TCP ports.
        private = {"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {}
        try:
            done = papermill.execute_notebook(
                notebook,
                None,
                progress_bar=False,
                stderr_file=sys.stderr,
                kernel_manager_class=OwnKernel,
                config=Config(KernelManager=Config(private)),
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == "EndedEarly":
                return None
            if error.ename in PLAIN_ERRORS:
                raise PLAIN_ERRORS[error.ename](f"{name}: {error.evalue}") from error
            raise ChildProcessError(f"{name}: {error}") from error
        except DeadKernelError:
            raise ChildProcessError(
                f"{name}: its process died, perhaps for lack of memory. Every finished epoch is "
                "saved, so the same command carries on"
            ) from None
    del done.metadata["papermill"]
    for cell in done.cells:
        cell.metadata.pop("papermill", None)
        cell.metadata.pop("execution", None)
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return done


@contextmanager
def _stopping(kernels: list[Any]) -> Iterator[None]:
    """On Ctrl-C or SIGTERM, end the kernel: an exception inside its event loop makes a mess."""
    received = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        if not kernels or not kernels[-1].has_kernel:
            sys.exit(128 + number)
        kernels[-1].provisioner.process.kill()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            print("\nStopped. The same command carries on from the last epoch.", file=sys.stderr)
            sys.exit(128 + received[0])
