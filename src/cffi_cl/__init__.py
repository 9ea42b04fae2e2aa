"""OpenCL from pure Python: checked, fast and zero-copy.

Each name loads its module when it is first used, so a program pays only for what it uses.
"""

import importlib as _importlib

from cffi_cl._version import __version__ as __version__

_NAMES = {
    "_base.query": "Version",
    "_memory.host.ndarrays": "aligned_empty",
    "_memory.buffer": "Buffer",
    "_memory.host.dtypes": "struct_declaration struct_dtype vector_dtype",
    "_memory.image": "Image",
    "_memory.memory_object": "MemoryObject",
    "_memory.pinned": "pinned_empty",
    "_memory.pipe": "Pipe",
    "_memory.region": "Region",
    "_memory.sampler": "Sampler",
    "_memory.svm": "DeviceMemory SharedArray svm_empty usm_device_empty usm_empty",
    "_memory.svm_commands": "enqueue_svm_copy enqueue_svm_fill enqueue_svm_migrate svm_copy",
    "_program.launch.arguments": "NULL LocalMemory",
    "_program.launch.bound": "BoundLaunch",
    "_program.launch.geometry": "round_up",
    "_program.launch.native_kernel": "enqueue_native",
    "_program.program": "Kernel Program",
    "_program.launch.recording": "Recording",
    "_runtime.context": "Context",
    "_runtime.device": "Device",
    "_runtime.event": "Event UserEvent",
    "_runtime.platform": "Platform",
    "_runtime.submission.profile": "Profile",
    "_runtime.properties": "ContextProperties PropertyList",
    "_runtime.queue": "Queue",
    "_runtime.selection": "devices platforms select_device",
    "_tuning.search": "Trial",
    "_tuning.space": "Setting",
    "_tuning.timing": "Timing timeit",
    "_tuning.tune": "TunedLaunch tune",
    "notebook": "load_ipython_extension",
    "errors": "BuildError ClosedError CompilerWarning Error ForkError KernelFault UnsupportedError",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
_SUBMODULES = ("array", "enums", "errors", "gl", "proxy", "raw", "spirv")

__all__ = [*_MODULES, "enums", "errors"]


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if _MODULES[name].startswith(("_runtime", "_memory", "_program", "_tuning", "notebook")):
        # It imports its own modules, so two threads must not enter it by different ones.
        _importlib.import_module(f"{__name__}._runtime")
    globals()[name] = getattr(_importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
