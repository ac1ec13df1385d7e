"""Time mnnstudy on a folder of made-up JPEG files, beside one pass of torchvision's ImageFolder.

python benchmarks/folder.py [--images 100000] [--photos] [--run] [--keep FOLDER]

Our times are whole commands. The baseline's leaves out its imports, and it keeps no image. The
files are in the page cache for both. Memory is the peak over all processes, by their PSS.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

CLASSES = 100
DISTINCT = 500
STUDY = "base: {dataset: images, method: random-forest, trees: 1}\n"  # the least to train


def write_images(root: Path, count: int, photos: bool) -> None:
    """Smooth colours with grain, which compress about as photographs do."""
    random, files = np.random.default_rng(0), []
    for _ in range(DISTINCT):
        size = (500, int(random.integers(300, 500))) if photos else (64, 64)
        colours = Image.fromarray(random.integers(240, size=(12, 12, 3), dtype=np.uint8))
        pixels = np.asarray(colours.resize(size)).clip(0, 239)
        grain = random.integers(16, size=pixels.shape, dtype=np.uint8)
        Image.fromarray(pixels + grain).save(file := io.BytesIO(), "JPEG", quality=85)
        files.append(file.getvalue())
    for label in range(CLASSES):
        (root / f"class {label}").mkdir(parents=True)
    for number in range(count):
        (root / f"class {number % CLASSES}" / f"{number}.jpg").write_bytes(files[number % DISTINCT])


def image_folder_pass(root: Path) -> float:
    from torch.utils.data import DataLoader
    from torchvision import transforms
    from torchvision.datasets import ImageFolder

    started = time.perf_counter()
    steps = [transforms.Resize(64), transforms.CenterCrop(64), transforms.PILToTensor()]
    images = ImageFolder(root, transforms.Compose(steps))
    for _ in DataLoader(images, batch_size=256, num_workers=os.cpu_count()):
        pass
    return time.perf_counter() - started


def measure(*arguments: object) -> tuple[float, float, str]:
    """A Python command's seconds, peak megabytes and output."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
            process.wait(0.2)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - started, peak / 1e6, process.stdout.read().decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--photos", action="store_true", help="about 500x400, in place of 64x64")
    parser.add_argument("--run", action="store_true", help="also time a finished study's `run`")
    parser.add_argument("--keep", type=Path, help="keep the images and that study here")
    parser.add_argument("--baseline", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.baseline:
        print(image_folder_pass(options.baseline))
        return

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if not (study := folder / "study.yaml").exists():
            write_images(folder / "images", options.images, options.photos)
            study.write_text(STUDY)
        _, memory, seconds = measure(__file__, "--baseline", folder / "images")
        rows = {"ImageFolder, each epoch": (float(seconds), memory)}
        plan = ("-m", "mnnstudy", "plan", study, "--no-estimate", "--store", Path(scratch, "new"))
        rows |= {name: measure(*plan)[:2] for name in ("plan, the first time", "plan again")}
        if options.run:
            run = ("-m", "mnnstudy", "run", study, "--store", folder / "store")
            measure(*run)
            rows["run again"] = measure(*run)[:2]
    for name, (seconds, memory) in rows.items():
        print(f"{name:<24} {seconds:6.2f} s {memory:6.0f} MB")


if __name__ == "__main__":
    main()
