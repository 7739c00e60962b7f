import subprocess
import sys

INFERENCE = """
import pkgutil, sys
import numpy as np
import rfgrn.grn

for module in pkgutil.iter_modules(rfgrn.grn.__path__, "rfgrn.grn."):
    if not module.ispkg:
        __import__(module.name)
rfgrn.load_model(device="cpu").predict(np.ones((1, 2, 128)), false_alarm=0.1)
print(*sys.modules)
"""


def test_inference_imports_neither_training_nor_attacks():
    done = subprocess.run([sys.executable, "-c", INFERENCE], capture_output=True, text=True, check=True)
    assert {"rfgrn.grn.training", "rfgrn.attacks"}.isdisjoint(done.stdout.split())
