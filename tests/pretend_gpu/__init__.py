"""A GPU that is really the CPU, so that the CUDA engines run where there is none.

It rejects what CUDA would: tensors of two devices in one call, reading back during a capture,
unjoined streams. Its graphs replay recorded operations and none of the step's Python. It runs one
operation at a time from ordinary memory, so it cannot show a race or a fault of the allocator.

Any Python that has `tests/pretend_gpu/site` on its PYTHONPATH finds it. The variable PRETEND_GPU
may hold fields of `Card` as JSON.
"""

import json
import os
from contextlib import contextmanager
from pathlib import Path

SITE = Path(__file__).with_name("site")


@contextmanager
def pretend_gpu(**fields):
    """In this process and in all that it starts."""
    from unittest.mock import patch

    from mnnstudy.runtime.gpus import find_driver
    from mnnstudy.training.cuda import _stream
    from tests.pretend_gpu.cuda import pretend_cuda
    from tests.pretend_gpu.driver import pretend_driver

    path = os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")]))
    variables = {"PRETEND_GPU": json.dumps(fields), "PYTHONPATH": path}
    caches = (find_driver, _stream)
    with patch.dict(os.environ, variables), pretend_driver(), pretend_cuda():
        try:
            for cached in caches:
                cached.cache_clear()
            yield
        finally:
            for cached in caches:
                cached.cache_clear()
