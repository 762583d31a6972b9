"""Runs a script as on Apple silicon, where Ray counts a GPU that torch cannot train on."""

import runpy
import sys

from ray._private.accelerators.apple_gpu import AppleGPUAcceleratorManager as Apple

Apple._is_apple_silicon = Apple._is_metal_gpu_available = staticmethod(lambda: True)
assert Apple.get_current_node_num_accelerators() == 1
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
