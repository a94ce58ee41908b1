"""Checkpoints laid out like the official ones, with made-up weights whose outputs are known."""

import importlib.util

import numpy as np
import safetensors.torch
import torch

from running import shared


def load_fixtures():
    found = importlib.util.spec_from_file_location("fixtures", shared("encoders/fixtures.py"))
    fixtures = importlib.util.module_from_spec(found)
    found.loader.exec_module(fixtures)
    return fixtures


def write_checkpoint(path, name):
    """Wrapped as its authors wrap it. Returns the fixtures module."""
    fixtures = load_fixtures()
    spec, weights = fixtures.spec(name), {key: torch.from_numpy(value) for key, value in fixtures.weights(name).items()}
    if spec["checkpoint"].endswith(".safetensors"):
        safetensors.torch.save_file(weights, path)
    elif key := spec["state_dict_key"]:
        torch.save({key: weights, "recalls": np.array([91.5, 96.0]), "best_r5": np.float64(96), "epoch_num": 3}, path)
    else:
        torch.save(weights, path)
    return fixtures
