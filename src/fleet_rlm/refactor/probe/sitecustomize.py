"""Loaded into a project's Python, 3.8 or later, through PYTHONPATH. It reports into the folder FLEET_REFACTOR_REPORT.

As `imports`, it lists the files that were imported. As `forwards`, it seeds the random numbers, records the first
calls of any PyTorch model, and then ends the process: so the benchmark's own command gives a test of seconds.
"""

from __future__ import annotations

import atexit
import builtins
import json
import os
import sys
import time
from typing import Any

CALLS, VALUES, REPEATS = 4, 2048, 7


def list_imports(folder: str) -> None:
    files = [vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
    with open(os.path.join(folder, "loaded"), "a", errors="replace") as file:
        file.write("".join(os.path.realpath(path) + "\n" for path in files if isinstance(path, str)))


def after_torch(folder: str) -> None:
    plain = builtins.__import__

    def watching(*args: Any, **kwargs: Any) -> Any:
        module, torch = plain(*args, **kwargs), sys.modules.get("torch")
        if builtins.__import__ is watching and torch and not getattr(torch.__spec__, "_initializing", False):
            builtins.__import__ = plain
            watch_models(torch, os.path.join(folder, "forwards"))
        return module

    builtins.__import__ = watching


def watch_models(torch: Any, path: str) -> None:
    import importlib
    import random

    random.seed(0)
    torch.manual_seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)
    # PyTorch documents this class, but has no public path to it. tests/integration/refactor/test_pytorch.py pins it.
    dispatch = importlib.import_module("torch.utils._python_dispatch")
    plain, calls, inside = torch.nn.Module.__call__, [], []

    def tensors(value: Any) -> list[Any]:
        items = list(value.values()) if isinstance(value, dict) else value
        if isinstance(items, (list, tuple)):
            return [tensor for item in items for tensor in tensors(item)]
        return [value] if torch.is_tensor(value) else []

    def sample(tensor: Any) -> list[float | None]:
        """Returns the tensor's shape, its mean, and values from all over it."""
        flat = tensor.detach().flatten().double().cpu()
        values = [*tensor.shape, flat.mean().item(), *flat[:: len(flat) // VALUES + 1].tolist()]
        return [number if abs(number) < float("inf") else None for number in values]

    class Graph(dispatch.TorchDispatchMode):  # type: ignore[name-defined, misc]
        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = op(*args, **(kwargs or {}))
            inside.append(f"{op} {[tuple(tensor.shape) for tensor in tensors(result)]}")
            return result

    def fastest(model: Any, args: Any, kwargs: Any) -> float:
        def once() -> float:
            began = time.perf_counter()
            for tensor in tensors(plain(model, *args, **kwargs)):
                tensor.cpu()  # Waits for a GPU.
            return time.perf_counter() - began

        with torch.no_grad():
            return min(once() for _ in range(REPEATS))

    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        if inside or next(model.parameters(), None) is None:
            return plain(model, *args, **kwargs)
        inside.append("call")
        try:
            with Graph():
                result = plain(model, *args, **kwargs)
            names = [f"{name} {tuple(getattr(value, 'shape', ()))}" for name, value in model.state_dict().items()]
            outputs = [sample(tensor) for tensor in tensors(result)[:8]]
            record: dict[str, Any] = {"graph": inside[1:], "parameters": names, "tensors": outputs}
            calls.append(record)
            if len(calls) == CALLS or not model.training:  # In training, further calls would change its state.
                record["seconds"] = fastest(model, args, kwargs)
            with open(path, "a") as file:
                file.write(json.dumps(record) + "\n")
        finally:
            inside.clear()
        if len(calls) == CALLS:
            os._exit(0)
        return result

    torch.nn.Module.__call__ = call


def main() -> None:
    folder = os.environ["FLEET_REFACTOR_REPORT"]
    if os.environ["FLEET_REFACTOR_PROBE"] == "imports":
        atexit.register(list_imports, folder)
    else:
        after_torch(folder)
    # The project may have a sitecustomize of its own, which this one hides.
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    main()
