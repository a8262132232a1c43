"""`tada predict` as a user would write it around an export: MODEL OUT IMAGE...

With an OUT of `-` it writes nothing, and prints the median seconds of the model alone.
"""

import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image


def main(model: str, out: str, *files: str) -> None:
    session = onnxruntime.InferenceSession(model)

    def predict(file: str) -> float:
        image, start = np.array(Image.open(file).convert("RGB")), time.perf_counter()
        (labels,) = session.run(["labels"], {"image": image})
        seconds = time.perf_counter() - start
        if out != "-":
            Image.fromarray(labels).save(Path(out, f"{Path(file).stem}.png"), compress_level=1)
        return seconds

    if out == "-":
        print(statistics.median(map(predict, files)))
    else:  # one image is read or written while another is computed
        Path(out).mkdir(exist_ok=True)
        list(ThreadPoolExecutor(2).map(predict, files))


if __name__ == "__main__":
    main(*sys.argv[1:])
