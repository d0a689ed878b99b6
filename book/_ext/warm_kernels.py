"""Jupyter kernels that are forked from a process which has imported the heavy libraries already.

Those imports take longer than most notebooks do. Each notebook still gets a process of its own, in
which LEAP is imported afresh. `serve` is that process, and Jupyter starts `launch` as its kernel.
"""

import gc
import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

LIBRARIES = (
    "ipykernel.kernelapp",
    "matplotlib.backends.backend_pdf",
    "matplotlib.backends.backend_svg",
    "myst_nb",
    "pandas",
    "scipy.stats",
    "seaborn",
    "sklearn.linear_model",
    "sympy",
    "torch._dynamo",
    "transformers.conversion_mapping",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.t5.modeling_t5",
)
STREAMS = [0, 1, 2]


@contextmanager
def serving(environment: Mapping[str, str]) -> Iterator[str]:
    """Gives the JUPYTER_PATH under which the `python3` kernel is a warm one."""
    script = [sys.executable, "-P", __file__]
    with TemporaryDirectory() as folder:  # a socket's path has a limit of about 100 bytes
        address = f"{folder}/socket"
        launch = [*script, "launch", address, "-f", "{connection_file}"]
        specification = Path(folder, "kernels", "python3", "kernel.json")
        specification.parent.mkdir(parents=True)
        specification.write_text(json.dumps({"argv": launch, "language": "python"}))
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*script, "serve", address], env=environment, **pipes) as server:
            try:
                if not server.stdout or server.stdout.readline() != b"ready\n":
                    raise RuntimeError("The notebooks' libraries could not be imported.")
                yield folder
            finally:
                server.terminate()


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def finish_request(self, launcher: Any, address: Any) -> None:
        """In the forked process: take the launcher's place, and end when it does."""
        from ipykernel.kernelapp import IPKernelApp

        _, descriptors, *_ = socket.recv_fds(launcher, 1, len(STREAMS))
        for descriptor, stream in zip(descriptors, STREAMS, strict=True):
            os.dup2(descriptor, stream)
        folder, environment, arguments = json.loads(launcher.makefile().readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        _end_with(launcher.fileno())
        IPKernelApp.launch_instance(arguments)


def serve(address: str) -> None:
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"  # as in any kernel
    gc.disable()
    for library in LIBRARIES:
        import_module(library)
    gc.freeze()
    gc.enable()
    _end_with(sys.stdin.fileno())  # also if the build is killed
    with Server(address, socketserver.BaseRequestHandler) as server:
        print("ready", flush=True)
        server.serve_forever()


def launch(address: str, *arguments: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Jupyter sends it before every shutdown
    with socket.socket(socket.AF_UNIX) as kernel:
        kernel.connect(address)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # a kernel with no parent prints a banner
        socket.send_fds(kernel, [b"!"], STREAMS)
        kernel.sendall(json.dumps([os.getcwd(), dict(os.environ), arguments]).encode() + b"\n")
        kernel.recv(1)


def _end_with(descriptor: int) -> None:
    def wait() -> None:
        os.read(descriptor, 1)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    (serve if sys.argv[1] == "serve" else launch)(*sys.argv[2:])
