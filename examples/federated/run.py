"""Starts a Flower server and a client for each shard on this machine: python run.py FOLDER"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

HOST, ROUNDS = "127.0.0.1", 15


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def run(folder, rounds=ROUNDS):
    """Leaves the averaged parameters in `folder`/parameters.npz."""
    with socket.create_server((HOST, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    environment = os.environ | {
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_HOME": str(folder / "flower"),
        "FLWR_LOG_LEVEL": "ERROR",
        "no_grpc_proxy": HOST,
    }
    shards, processes = sorted(folder.glob("shard_*.npz")), []

    def start(script, *arguments):
        words = [sys.executable, Path(__file__).with_name(script), f"{HOST}:{port}", folder / "digits.tflite"]
        processes.append(subprocess.Popen(list(map(str, [*words, *arguments])), env=environment))

    def wait_until(is_done):
        """The server would wait for ever for a client that has failed."""
        while not any(x.poll() for x in processes) and not is_done():
            time.sleep(0.1)
        if failed := [x for x in processes if x.poll()]:
            sys.exit(f"{failed[0].args[1]} failed")

    try:
        start("server.py", len(shards), rounds, folder / "parameters.npz")
        wait_until(lambda: is_listening(port))
        for seed, shard in enumerate(shards):
            start("client.py", shard, seed)
        wait_until(lambda: all(x.poll() is not None for x in processes))
    finally:
        for process in processes:
            process.kill()
            process.wait()


if __name__ == "__main__":
    run(Path(sys.argv[1]))
