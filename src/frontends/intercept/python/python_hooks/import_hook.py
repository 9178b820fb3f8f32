"""Puts the hooks of fft_hooks.cpp into numpy.fft and scipy.fft as those are imported.

It runs in every process that imports numpy, with any Python from 3.8, so it imports little.
"""

from __future__ import annotations

import functools
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

FUNCTION_NAMES = [
    f"{inverse}{stem}fft{rank}"
    for inverse in ("", "i")
    for stem in ("", "r", "h")
    for rank in ("", "2", "n")
]


class PatchingLoader:
    """Stands in for a module's loader until the module runs, and then patches the module."""

    def __init__(self, loader: Any, patch: Callable[[ModuleType], None]) -> None:
        self.loader = loader
        self.patch = patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        try:
            self.patch(module)
        except Exception as error:
            print(f"offramp: {module.__name__} runs on the host: {error!r}", file=sys.stderr)


class PatchingFinder:
    def __init__(self, patches: dict[str, Callable[[ModuleType], None]]) -> None:
        self.patches = patches

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in self.patches:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = PatchingLoader(spec.loader, self.patches[name])  # type: ignore[assignment]
                return spec
        return None


def install(
    load_file: Callable[[str], dict[str, Any]],
    make_numpy_hook: Callable[..., Any],
    make_scipy_hook: Callable[..., Any],
) -> None:
    load_once = functools.lru_cache(maxsize=None)(load_file)

    def make_hook_state(describer_name: str, array_name: str) -> tuple[Any, ...]:
        def describe(*call: Any) -> Any:
            return load_once("transforms")[describer_name](*call)

        numpy = sys.modules["numpy"]
        array_types = dict.fromkeys([numpy.ndarray, numpy.memmap])
        return describe, array_types, (array_name, "n", "s", "size")

    def patch_numpy(module: ModuleType) -> None:
        # The private module keeps the originals, so the steps of a host call are not seen again.
        # The replacements are dispatchers too: `__array_function__` compares them by identity.
        private = module._pocketfft
        state = make_hook_state("describe_numpy_call", "a")
        for name in set(FUNCTION_NAMES) & set(private.__all__):
            original = getattr(private, name)
            hook = functools.partial(make_numpy_hook(*state, original.__wrapped__))
            functools.update_wrapper(hook, original.__wrapped__)
            dispatcher = private._fft_dispatcher if name[-1] == "t" else private._fftn_dispatcher
            replacement = private.array_function_dispatch(dispatcher, verify=False)(hook)
            vars(replacement).pop("__signature__", None)
            setattr(module, name, replacement)

    def patch_scipy(module: ModuleType) -> None:
        methods = dict.fromkeys(getattr(module, name) for name in FUNCTION_NAMES)
        state = make_hook_state("describe_scipy_call", "x")

        class OfframpBackend:
            __ua_domain__ = "numpy.scipy.fft"
            __ua_function__ = make_scipy_hook(*state, (methods, NotImplemented))

        # It follows any backend that the program sets, and precedes scipy's own.
        module.register_backend(OfframpBackend)

    sys.meta_path.insert(0, PatchingFinder({"numpy.fft": patch_numpy, "scipy.fft": patch_scipy}))
