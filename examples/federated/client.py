"""One device: python client.py ADDRESS MODEL SHARD SEED"""

import sys

import numpy as np
from flwr.client import start_client

from gradlower.flower import Client

address, model, shard, seed = sys.argv[1:]
data = np.load(shard)
train, test = {"x": data["x"], "y": data["y"]}, {"x": data["test_x"], "y": data["test_y"]}
start_client(server_address=address, client=Client(model, train, test, epochs=2, seed=int(seed)).to_client())
