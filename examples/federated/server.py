"""Federated averaging: python server.py ADDRESS MODEL CLIENTS ROUNDS RESULT"""

import sys

import numpy as np
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerConfig, start_server
from flwr.server.strategy import FedAvg

from gradlower.flower import initial_parameters

address, model, clients, rounds, result = sys.argv[1:]
initial = initial_parameters(model)


def save(server_round, arrays, config):
    """Under the names that `gradlower.load_weights` and `gradlower freeze` take."""
    np.savez(result, **dict(zip(initial, arrays, strict=True)))


def accuracy(reports):
    return {"accuracy": np.average([x["accuracy"] for _, x in reports], weights=[n for n, _ in reports])}


strategy = FedAvg(
    initial_parameters=ndarrays_to_parameters(list(initial.values())),
    min_available_clients=int(clients),
    min_fit_clients=int(clients),
    min_evaluate_clients=int(clients),
    accept_failures=False,
    evaluate_fn=save,
    evaluate_metrics_aggregation_fn=accuracy,
)
history = start_server(server_address=address, config=ServerConfig(int(rounds)), strategy=strategy)
for (number, loss), (_, share) in zip(
    history.losses_distributed, history.metrics_distributed["accuracy"], strict=True
):
    print(f"round {number:2}  test loss {loss:.4f}  accuracy {share:.1%}")
