#!/usr/bin/env python3
"""Writes the schedules, rate suggestions and metrics that fastai, PyTorch and scikit-learn give."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import torch
from sklearn import metrics

# fastai 2.8.12 decorates with torch.jit.script, which recent versions of torch no longer have.
vars(torch.jit)["script"] = lambda function, *_, **__: function

from fastai.callback import schedule  # noqa: E402
from fastai.vision import all as fastai  # noqa: E402

BATCHES = 5
SWEEP_STEPS = 100
random = numpy.random.default_rng(0)


def fastai_steps(fit: Callable[[Any], None]) -> list[list[float]]:
    """The three groups' rates, and the momentum, at each step of a real fit."""
    steps = []

    class Watch(fastai.Callback):
        def before_step(self) -> None:
            steps.append([float(group["lr"]) for group in self.opt.hypers] + [float(self.opt.hypers[0]["mom"])])

    items = [(torch.zeros(2), index % 2) for index in range(2 * BATCHES)]
    learner = fastai.Learner(
        fastai.DataLoaders.from_dsets(items, items, bs=2, num_workers=0),
        torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(3))),
        loss_func=torch.nn.functional.cross_entropy,
        splitter=lambda model: [fastai.params(layer) for layer in model],
        cbs=Watch(),
    )
    with learner.no_bar(), learner.no_logging():
        fit(learner)
    return steps


def torch_rates(make: Callable[[Any], Any], count: int) -> list[float]:
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    scheduler, rates = make(optimizer), []
    for _ in range(count):
        rates.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return rates


def sweep(points: int, centre: float, noise: float) -> dict[str, Any]:
    """A noisy curve that falls around step `centre` and explodes at its end, with the four suggestions."""
    step = numpy.arange(points)
    rates = 1e-7 * 1e8 ** (step / SWEEP_STEPS)
    fall = 2 / (1 + numpy.exp((step - centre) / 5))
    losses = (0.3 + fall + numpy.exp((step - points) / 3 + 2) + noise * random.normal(size=points)).round(5)
    window = slice(SWEEP_STEPS // 10, -5)
    arguments = torch.tensor(rates[window]), torch.tensor(losses[window]), SWEEP_STEPS
    suggestions = {name: getattr(schedule, name)(*arguments)[0] for name in ("valley", "steep", "minimum", "slide")}
    return {"losses": losses.tolist()} | suggestions


def scores(probabilities: Any, targets: Any, chosen: Any, more: dict[str, float]) -> dict[str, Any]:
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        targets, chosen, average="macro", zero_division=0
    )
    accuracy = metrics.accuracy_score(targets, chosen)
    shared = {"accuracy": accuracy, "error_rate": 1 - accuracy, "precision": precision, "recall": recall, "f1": f1}
    return {
        "classes": probabilities.shape[1],
        "probabilities": probabilities.ravel().tolist(),
        "targets": targets.ravel().tolist(),
        "scores": shared | more,
    }


def single_label() -> dict[str, Any]:
    targets = random.choice(4, 60, p=[0.55, 0.25, 0.15, 0.05])
    logits = random.normal(size=(60, 4)) + numpy.eye(4)[targets]
    probabilities = torch.tensor(logits).softmax(1).numpy().round(6)
    chosen = probabilities.argmax(1)
    more = {
        "balanced_accuracy": metrics.balanced_accuracy_score(targets, chosen),
        "top_2_accuracy": metrics.top_k_accuracy_score(targets, probabilities, k=2),
        "roc_auc": metrics.roc_auc_score(targets, probabilities, multi_class="ovr"),
    }
    return scores(probabilities, targets, chosen, more)


def multi_label() -> dict[str, Any]:
    targets = (random.random((40, 3)) < 0.35).astype(int)
    # One decimal gives ties, which the area under the curve must share out.
    probabilities = (0.3 * targets + 0.7 * random.random((40, 3))).round(1)
    chosen = (probabilities > 0.5).astype(int)
    more = {
        "label_accuracy": 1 - metrics.hamming_loss(targets, chosen),
        "roc_auc": metrics.roc_auc_score(targets, probabilities),
    }
    return scores(probabilities, targets, chosen, more)


schedulers = torch.optim.lr_scheduler
fixture = {
    "fit": fastai_steps(lambda learner: learner.fit(1, slice(1e-2))),
    "fit_one_cycle": fastai_steps(lambda learner: learner.fit_one_cycle(4, slice(1e-4, 1e-2))),
    "fit_flat_cos": fastai_steps(lambda learner: learner.fit_flat_cos(4, 1e-2)),
    "fine_tune": fastai_steps(lambda learner: learner.fine_tune(2)),
    "step": torch_rates(lambda optimizer: schedulers.StepLR(optimizer, 3, 0.5), 10),
    "cosine": torch_rates(lambda optimizer: schedulers.CosineAnnealingLR(optimizer, 10), 10),
    "sweeps": [sweep(92, 50, 0.002), sweep(80, 40, 0.03), sweep(100, 62, 0.0)],
    "single_label": single_label(),
    "multi_label": multi_label(),
}
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in fixture.items())
(Path(__file__).parent.parent / "tests/fixtures/training.json").write_text(f"{{\n{lines}\n}}\n")
