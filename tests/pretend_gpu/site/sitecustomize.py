"""Gives this Python the pretend GPU: its driver at once, and the rest if torch is imported."""

import sys
from contextlib import ExitStack
from importlib.machinery import PathFinder
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3]))

from tests.pretend_gpu.driver import pretend_driver

for_good = ExitStack()
for_good.enter_context(pretend_driver())


class AfterTorch:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name != "torch":
            return None
        spec = PathFinder.find_spec(name)
        load = spec.loader.exec_module

        def load_and_pretend(module):
            load(module)
            from tests.pretend_gpu.cuda import pretend_cuda

            for_good.enter_context(pretend_cuda())

        spec.loader.exec_module = load_and_pretend
        return spec


sys.meta_path.insert(0, AfterTorch)
