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
import sys
import threading
from importlib import import_module

LIBRARIES = (
    "ipykernel.kernelapp",
    "myst_nb",
    "pandas",
    "scipy.stats",
    "seaborn",
    "sympy",
    "torch._dynamo",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.t5.modeling_t5",
)
STREAMS = [0, 1, 2]


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def finish_request(self, launcher, address):
        """In the forked process: take the launcher's place, and end when it does."""
        from ipykernel.kernelapp import IPKernelApp

        _, descriptors, *_ = socket.recv_fds(launcher, 1, len(STREAMS))
        for descriptor, stream in zip(descriptors, STREAMS, strict=True):
            os.dup2(descriptor, stream)
        folder, environment, arguments = json.loads(launcher.makefile().readline())
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        threading.Thread(target=lambda: (launcher.recv(1), os._exit(0)), daemon=True).start()
        IPKernelApp.launch_instance(arguments)


def serve(address):
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"  # as in any kernel
    gc.disable()
    for library in LIBRARIES:
        import_module(library)
    gc.freeze()
    gc.enable()
    with Server(address, None) as server:
        print("ready", flush=True)
        server.serve_forever()


def launch(address, *arguments):
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Jupyter sends it before every shutdown
    with socket.socket(socket.AF_UNIX) as kernel:
        kernel.connect(address)
        socket.send_fds(kernel, [b"!"], STREAMS)
        kernel.sendall(json.dumps([os.getcwd(), dict(os.environ), arguments]).encode() + b"\n")
        kernel.recv(1)


if __name__ == "__main__":
    {"serve": serve, "launch": launch}[sys.argv[1]](*sys.argv[2:])
