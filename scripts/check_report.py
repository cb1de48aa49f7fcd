#!/usr/bin/env python3
"""Trains with a given binary, drives its report in headless Chromium, and reads its events with TensorBoard."""

import argparse
import csv
import io
import math
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, expect, sync_playwright
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

MARKUP = "<img src=x onerror=alert(1)>"
CLASSES = [MARKUP, "</template></script>", "a \"quoted\" & 'very long' name " * 5 + "!"]
EPOCHS, BATCHES = 3, 6


def write_data(folder: Path) -> None:
    """Noise, which cannot be learned, so that the matrix has cells on both sides of its diagonal."""
    draw = random.Random(0)
    with open(folder / "labels.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "label"])
        for index in range(60):
            name = f'{index} "><b>.png'
            Image.frombytes("RGB", (72, 72), draw.randbytes(3 * 72 * 72)).save(folder / name)
            table.writerow([name, CLASSES[index % 3]])


def read_table(path: Path) -> list[dict[str, str]]:
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def check_page(browser: Browser, folder: Path, width: int) -> None:
    page, address = browser.new_page(viewport={"width": width, "height": 900}), (folder / "report.html").as_uri()
    faults: list[object] = []
    page.on("console", lambda message: faults.append(message))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda alert: faults.append(alert))
    page.on("request", lambda request: faults.extend([] if request.url == address else [request]))
    page.goto(address)

    expect(page.locator("#classes").get_by_text(MARKUP, exact=True)).to_be_visible()
    assert page.locator('img:not([src^="data:image/"])').count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width, "the page scrolls sideways"
    assert page.locator('#mistakes img[alt="its heat map"]').count() > 0

    cells, mistakes = read_table(folder / "confusion.csv"), read_table(folder / "mistakes.csv")
    dialog, buttons = page.get_by_role("dialog"), page.locator(".matrix button").all()
    assert mistakes and any(cell["actual"] == MARKUP for cell in cells)
    for button, cell in zip(buttons, cells, strict=True):
        expect(dialog).to_be_hidden()
        button.click()
        expect(dialog.locator("img")).to_have_count(int(cell["count"]))
        expect(dialog.locator("img").first).to_be_visible()
        page.wait_for_function("() => [...document.images].every(image => image.naturalWidth === 72)")
        heading = dialog.get_by_role("heading").inner_text()
        assert heading.startswith(cell["actual"][:30]) and cell["predicted"][:30] in heading, heading
        if cell["actual"] != cell["predicted"]:
            pair = cell["actual"], cell["predicted"]
            files = [row["file"] for row in mistakes if (row["actual"], row["predicted"]) == pair]
            assert sorted(dialog.locator(".file").all_text_contents()) == sorted(files)
        dialog.get_by_role("button", name="Close").click()
    assert not faults, faults


def check_events(run: Path) -> None:
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    for tag in ("step/loss", "step/learning_rate"):
        assert [event.step for event in events.Scalars(tag)] == list(range(1, EPOCHS * BATCHES + 1)), tag
    assert math.isclose(max(event.value for event in events.Scalars("step/learning_rate")), 0.003, rel_tol=0.05)
    for name in ("train_loss", "valid_loss", "accuracy"):
        for event, row in zip(events.Scalars(f"epoch/{name}"), read_table(run / "log.csv"), strict=True):
            assert event.step == int(row["epoch"]) * BATCHES
            assert math.isclose(event.value, float(row[name]), rel_tol=1e-6), name
            assert abs(event.wall_time - (run / "log.csv").stat().st_mtime) < 3600


def save_screenshot(browser: Browser, folder: Path, path: Path) -> None:
    """The verdict, the curves and the first mistakes, in few enough colours to be a small file."""
    page = browser.new_page(viewport={"width": 1240, "height": 900})
    page.goto((folder / "report.html").as_uri())
    hidden = ".columns, #confusion, #suspects, #data, #settings, footer, #mistakes figure:nth-child(n + 5)"
    page.add_style_tag(content=f"{hidden} {{ display: none }} body {{ padding: 24px 24px 4px }}")
    picture = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4, dither=Image.Dither.NONE).save(path, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--chromium", default=shutil.which("chromium"), help="by default the one on PATH")
    parser.add_argument("--screenshot", type=Path, help="also save a picture of the demo's report")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)

        def tapetum(line: str) -> None:
            subprocess.run([options.binary.resolve(), *line.split()], cwd=folder, check=True)

        write_data(folder)
        train = "train labels.csv --arch small_resnet --batch-size 8 --tensorboard --out run"
        # The second run must take the place of the first, which is longer.
        tapetum(f"{train} --epochs {EPOCHS + 1}")
        tapetum(f"{train} --epochs {EPOCHS} --overwrite")
        tapetum("evaluate run labels.csv --out scored")
        check_events(folder / "run")

        browser = playwright.chromium.launch(executable_path=options.chromium)
        for name, width in [("run", 1400), ("run", 400), ("scored", 1400)]:
            check_page(browser, folder / name, width)
        if options.screenshot:
            tapetum("demo --out demo")
            save_screenshot(browser, folder / "demo", options.screenshot)
    print("the report and the events are as they should be")


if __name__ == "__main__":
    main()
