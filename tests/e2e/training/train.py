"""Fits y = 2a - 3b on two nodes with TorchTrainer over Gloo.

Each worker's data shows only one of the two weights, so both are right only if the gradients crossed the network.
"""

import json
import os
import socket
import sys
import tempfile

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, prepare_model


def fit():
    rank = ray.train.get_context().get_world_rank()
    model = prepare_model(torch.nn.Linear(2, 1, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    inputs = torch.eye(2)[rank]
    for _ in range(30):
        optimizer.zero_grad()
        (model(inputs) - inputs @ torch.tensor([2.0, -3.0])).square().backward()
        optimizer.step()
    hosts = [None, None]
    torch.distributed.all_gather_object(hosts, [socket.gethostname(), os.environ.get("NCCL_SOCKET_IFNAME")])
    weights = [round(weight, 3) for weight in model.module.weight[0].tolist()]
    with tempfile.TemporaryDirectory() as folder:
        torch.save(model.module.state_dict(), f"{folder}/model-{rank}.pt")
        ray.train.report({"weights": weights, "nccl": dict(hosts)}, ray.train.Checkpoint.from_directory(folder))


trainer = TorchTrainer(
    fit,
    torch_config=TorchConfig(backend="gloo", timeout_s=30),
    scaling_config=ray.train.ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD"),
    run_config=ray.train.RunConfig(storage_path=sys.argv[1]),
)
print("result:", json.dumps(trainer.fit().metrics))
