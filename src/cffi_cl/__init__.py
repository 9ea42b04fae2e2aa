"""OpenCL from pure Python: checked, fast and zero-copy.

Start with `Queue`, `Buffer`, `Program` and `Kernel`, or with the arrays of `cffi_cl.array`. Each
name loads its module when it is first used, so a program pays only for what it uses.

Examples
--------
The examples in this package assume `import numpy as np`, `import cffi_cl as cl`,
`import cffi_cl.array as xp`, and a queue and its context, as in the first two lines here.

>>> queue = cl.Queue()
>>> context = queue.context
>>> source = "kernel void add(global int *x, int by) { x[get_global_id(0)] += by; }"
>>> x = cl.Buffer.copy_of(context, np.array([1, 2, 3], np.int32))
>>> cl.Program(context, source)["add"](queue, x, 10, global_size=3)
>>> x.read(queue)
array([11, 12, 13], dtype=int32)
"""

import importlib as _importlib

from cffi_cl._version import __version__ as __version__

_NAMES = {
    "_base.implementation": "CData",
    "_base.query": "Version",
    "_generated.structs": "ImageFormat NameVersion",
    "_memory.buffer": "Buffer",
    "_memory.host.dtypes": "struct_declaration struct_dtype vector_dtype",
    "_memory.host.aligned": "aligned_empty",
    "_memory.host.ndarrays": "Shape",
    "_memory.image": "Image",
    "_memory.image_commands": "Slices",
    "_memory.memory_object": "MemoryObject",
    "_memory.pinned": "pinned_empty",
    "_memory.pipe": "Pipe",
    "_memory.region": "Region",
    "_memory.sampler": "Sampler",
    "_memory.stream": "BufferStream",
    "_memory.svm": "DeviceMemory SharedArray svm_empty usm_device_empty usm_empty",
    "_memory.svm_commands": "enqueue_svm_copy enqueue_svm_fill enqueue_svm_migrate svm_copy",
    "_program.build.source": "Folders",
    "_program.kernel": "Size",
    "_program.kernel_info": "ArgumentInfo BuildInfo SubGroupInfo WorkGroupInfo",
    "_program.launch.arguments": "NULL LocalMemory",
    "_program.launch.bound": "BoundLaunch",
    "_program.launch.geometry": "round_up",
    "_program.launch.native_kernel": "enqueue_native",
    "_program.launch.recording": "Recording",
    "_program.program": "Kernel Program",
    "_program.signature": "CType Parameter Signature",
    "_runtime.context": "Context",
    "_runtime.device": "Device",
    "_runtime.event": "Event UserEvent WaitFor",
    "_runtime.platform": "Platform",
    "_runtime.properties": "ContextProperties Properties PropertyList PropertyValue",
    "_runtime.queue": "Queue",
    "_runtime.selection": "devices platforms select_device",
    "_runtime.submission.profile": "Profile Span",
    "_tuning.search": "Trial TrialStatus",
    "_tuning.space": "Setting",
    "_tuning.timing": "Timing timeit",
    "_tuning.tune": "LocalSizes TunedLaunch tune",
    "errors": "BuildError ClosedError CompilerWarning Error ForkError KernelFault UnsupportedError",
    "notebook": "load_ipython_extension",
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
