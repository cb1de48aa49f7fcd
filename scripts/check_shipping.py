"""Checks that a trained model gives the answers of `tapetum predict` in other runtimes.

`onnx` exports the model, checks the file, and runs each photo at its own size in ONNX Runtime. `torch` loads the
weights of a fine-tuned ResNet into timm and torchvision. Both run the code in `docs/shipping.md` as it stands.
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
from PIL import Image, ImageOps

GUIDE = Path(__file__).resolve().parent.parent / "docs" / "shipping.md"
LEAST_AGREEMENT = 0.99

Predict = Callable[[Path], Any]


def run_guide(heading: str) -> dict[str, Any]:
    """Runs the first Python block under a heading of the guide, and returns what it defines."""
    block = re.search(rf"# {heading}\n.*?```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    assert block, f"{GUIDE} has no Python under {heading}"
    names: dict[str, Any] = {}
    with contextlib.redirect_stdout(None):
        exec(block[1], names)  # noqa: S102 - the project's own guide
    return names


def open_upright(path: Path) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def onnx_runtime(tapetum: Path, classes: list[str]) -> dict[str, Predict]:
    import onnx

    subprocess.run([tapetum, "export", "run", "--out", "model.onnx"], check=True, stdout=sys.stderr)
    onnx.checker.check_model("model.onnx", full_check=True)
    names = run_guide("ONNX")
    assert names["classes"] == classes
    session = names["session"]
    return {"onnxruntime": lambda path: session.run(None, {"image": numpy.asarray(open_upright(path))[None]})[0][0]}


def pytorch(classes: list[str]) -> dict[str, Predict]:
    import torch
    import torchvision

    names = run_guide("timm and torchvision")
    assert names["about"]["classes"] == classes
    # The same body, from torchvision's class of that name.
    other = torchvision.models.get_model(names["body"].pretrained_cfg["architecture"])
    other.fc = torch.nn.Identity()
    other.load_state_dict(names["part"]("body."))
    other = torch.nn.Sequential(*list(other.children())[:-2]).eval()

    def with_body(body: Any) -> Predict:
        return lambda path: names["predict"](open_upright(path), body).numpy()

    return {"timm": with_body(names["body"]), "torchvision": with_body(other)}


def agrees(name: str, predict: Predict, expected: list[dict[str, Any]]) -> bool:
    theirs = numpy.array([predict(Path(row["path"])) for row in expected])
    ours = numpy.array([row["probabilities"] for row in expected])
    same = int((theirs.argmax(1) == ours.argmax(1)).sum())
    gaps = abs(theirs - ours).max(1)
    print(
        f"{name}: {same} of {len(ours)} labels agree; "
        f"probabilities differ by {numpy.median(gaps):.4f} in the median photo and {gaps.max():.4f} at most"
    )
    return same >= LEAST_AGREEMENT * len(ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=["onnx", "torch"])
    parser.add_argument("run", type=Path, help="the run folder of a single-label model")
    parser.add_argument("photos", type=Path, help="a folder of images")
    parser.add_argument("--tapetum", type=Path, default="target/debug/tapetum", help="the binary")
    options = parser.parse_args()
    tapetum, run, photos = (path.resolve() for path in [options.tapetum, options.run, options.photos])
    answer = json.loads(subprocess.check_output([tapetum, "predict", run, photos, "--json"]))

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # The names that the guide uses.
        Path("run").symlink_to(run)
        Path("photo.jpg").symlink_to(answer["predictions"][0]["path"])
        classes = answer["classes"]
        runtimes = onnx_runtime(tapetum, classes) if options.runtime == "onnx" else pytorch(classes)
        verdicts = [agrees(name, predict, answer["predictions"]) for name, predict in runtimes.items()]
        if not all(verdicts):
            sys.exit(f"under {LEAST_AGREEMENT:.0%} of the labels agree")


if __name__ == "__main__":
    main()
