"""Checks ONNX files and runs them in ONNX Runtime, for the tests in `tests/tapetum/onnx`.

Standard input is a JSON list of jobs, each with a `model` path and `batches` of `shape` and `pixels`. Standard
output is a list with each job's `operators` and its `probabilities` for each batch.
"""

import json
import sys
from typing import Any

import numpy
import onnx
import onnxruntime


def run(job: dict[str, Any]) -> dict[str, Any]:
    model = onnx.load(job["model"])
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(job["model"], providers=["CPUExecutionProvider"])
    images = [numpy.array(batch["pixels"], numpy.uint8).reshape(batch["shape"]) for batch in job["batches"]]
    return {
        "operators": [node.op_type for node in model.graph.node if not node.name.startswith("preprocess/")],
        "probabilities": [session.run(["probabilities"], {"image": image})[0].ravel().tolist() for image in images],
    }


if __name__ == "__main__":
    json.dump([run(job) for job in json.load(sys.stdin)], sys.stdout)
