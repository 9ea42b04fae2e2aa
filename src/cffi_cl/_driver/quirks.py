"""Every driver fault and shortcut. This is the only code that knows a vendor.

Other code asks `quirks.NAME in device.quirks`. `make regen` writes the table in docs/drivers.md.
"""

from __future__ import annotations

import functools
import os
import re
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["workaround", "limit", "shortcut", "note"]
"""A workaround is right on any driver, and a shortcut only on those listed. A limit takes
something away. A note switches nothing: it is handled on every driver, or cannot be."""


class Driver(NamedTuple):
    name: str
    platform: str
    """How its platform's name starts. Vendor ids are the hardware's, and drivers share them."""
    seen_in: tuple[str, ...]
    only_cpus: bool = False
    fixed_in: tuple[int, ...] = ()

    def seen(self, *versions: str, fixed_in: tuple[int, ...] = ()) -> Driver:
        return self._replace(seen_in=versions, fixed_in=fixed_in)


class Quirk(NamedTuple):
    symptom: str
    cure: str
    drivers: tuple[Driver, ...]
    kind: Kind


NVIDIA = Driver("NVIDIA", "NVIDIA CUDA", ("580",))
POCL = Driver("PoCL", "Portable Computing Language", ("3.1", "7.1"))
POCL_CPU = POCL._replace(only_cpus=True)
INTEL_CPU = Driver("Intel CPU", "Intel(R) OpenCL", ("2026.2",), only_cpus=True)
OCLGRIND = Driver("Oclgrind", "Oclgrind", ("21.10",))
RUSTICL = Driver("rusticl", "rusticl", ("25.0", "26.1"))
RUSTICL_CPU = RUSTICL._replace(only_cpus=True)

BUILD_VARIABLES = ("POCL_", "CL_CONFIG_", "AMD_OCL_", "IGC_", "RUSTICL_", "CFFI_CL_QUIRKS")
"""Through these, the environment changes what is compiled."""
COMPILER_NOISE = (
    r"\(\): Warning: Function \S+ is a kernel, so overriding noinline"
    r"|(Compilation|Linking|Device build) (started|done)$|Options used by backend compiler"
    r'|remark: <unknown>|Kernel ".*" was .* vectorized|Done\.$'
)
IDLE_WARNINGS = r"changes the ABI|or does not require pragma|so overriding noinline"
"""Warnings at a user's line that are about the driver: portable source cannot avoid them."""
RENAMED_PREFIX = "_cl_"
"""What `RENAMES_KERNELS` puts before a name."""
CPU_EXTRA = "intel-opencl-rt", ("libintelocl.so", "intelocl64.dll")
"""The distribution behind the [cpu] extra, and the names of its library."""
CGL_SHARING = "cl_APPLE_gl_sharing", 0x10000000
"""Apple's name for `cl_khr_gl_sharing`, and the property that takes a CGL share group."""
SIMULATOR_COMMAND = "oclgrind"
SIMULATOR_LIBRARIES = (
    "lib/oclgrind/liboclgrind-rt.so",
    "lib/liboclgrind-rt.so",
    "lib64/liboclgrind-rt.so",
    "lib/liboclgrind-rt.dylib",
)
"""Where its library may be, from the folder above that of its command."""
SIMULATOR_SOURCE = "input.cl"
"""What it calls the user's text, which it is given alone."""
SIMULATOR_LOG = "OCLGRIND_LOG"
SIMULATOR_SETTINGS = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_MAX_ERRORS": "2000000000"}
"""By default it falls silent after 1,000 findings in a process."""
SIMULATOR_ADVICE = """\
simulating needs Oclgrind, and no `oclgrind` with its library was found on the PATH. Install it:
  Debian, Ubuntu:  apt install oclgrind
  from source:     https://github.com/jrprice/Oclgrind"""

_TESTED = (
    r"NVIDIA CUDA\|580\.",
    r"Portable Computing Language\|(3\.1|7\.1)\b.*\|(pthread|cpu)",
    r"Intel\(R\) OpenCL\|2026\.22\.",
    r"Oclgrind\|Oclgrind 21\.10",
    r"rusticl\|(25\.0\.7|26\.1\.6|26\.3\.3)\b.*\|llvmpipe",
)
"""Where the suite has passed, as patterns of `platform|driver version|device`."""

TABLE: dict[str, Quirk] = {}


def _add(name: str, symptom: str, cure: str, *drivers: Driver, kind: Kind = "workaround") -> str:
    TABLE[name] = Quirk(symptom, cure, drivers, kind)
    return name


# fmt: off

# The process

SMALL_STACKS = _add(
    "small_stacks", "A work-group's private memory lies on one thread's stack.",
    "With glibc and no limit on address space, its threads get 128 MiB, enough for 30 KiB a "
    "work-item. Beyond that, pass a small `local_size`.", POCL)
EXIT_HANDLER_NEEDS_IDLE = _add(
    "exit_handler_needs_idle", "Its exit handler hangs or crashes while a kernel or a build runs.",
    "A [prompt exit](process.md#exit) skips C exit handlers.", POCL, INTEL_CPU, kind="limit")
CHILD_EXIT_CRASHES = _add(
    "child_exit_crashes", "Once it has compiled, its exit handler crashes in a forked child.",
    "With glibc, the child skips the C exit handlers that it inherited.",
    RUSTICL.seen("26.1"), kind="limit")
SPACE_IN_PATH = _add(
    "space_in_path", "On Linux, it does not load from a path with a space.",
    "It is loaded through hard links in `cffi_cl/drivers` in the user's cache folder, which must "
    "be on the same file system.", INTEL_CPU)
NON_ASCII_PATH = _add(
    "non_ascii_path", "On Windows, it makes no context if its path is not ASCII.",
    "It is loaded by its folder's short name, or else through such links.", INTEL_CPU)
RUNS_IN_FLUSH = _add(
    "runs_in_flush", "It runs commands inside `clFlush`, and does not survive two threads.",
    "Threads take turns, and waits cannot be interrupted.", OCLGRIND, kind="limit")

# Queues and events

SURVIVES_FAILED_EVENT = _add(
    "survives_failed_event", "A queue goes on working after a user event has failed, which the "
    "specification does not promise. rusticl's does not, and PoCL may abort the process.",
    "The driver is told of the failure. Any other is told that the event completed, and waits "
    "raise all the same.", NVIDIA, INTEL_CPU, kind="shortcut")
FAILED_EVENT_CRASHES = _add(
    "failed_event_crashes", "An out-of-order queue crashes when a user event fails.",
    "The driver is told that it completed, and waits raise all the same.", INTEL_CPU)
STATUS_BLOCKS = _add(
    "status_blocks", "While a command runs, asking its event's status or waiting for it in another "
    "command blocks, deaf to Ctrl-C.", "A marker follows the command and stands in for its event, "
    "since every queue runs in order. Other libraries' events still block.",
    RUSTICL, kind="shortcut")
UNPROFILED_TIMES_ZERO = _add(
    "unprofiled_times_zero", "It gives 0 for the times of a command that was not profiled.",
    "They raise `ProfilingInfoNotAvailable`, as on other drivers.", RUSTICL, kind="shortcut")
UNCHECKED_QUEUE_QUERIES = _add(
    "unchecked_queue_queries", "A queue's queries take any object, and the others check theirs.",
    "`Queue.from_int_ptr` rules the other kinds out.", NVIDIA, kind="shortcut")
_add(
    "barrier_ignored", "Out of order, a marker or barrier with a wait list ignores an earlier "
    "barrier.", "`Queue` adds that to the list.", POCL, INTEL_CPU, kind="note")
_add(
    "runs_after_failure", "It runs the commands behind a failed user event.",
    "Waiting for them still raises.", INTEL_CPU, kind="note")
_add(
    "calls_block", "Releasing memory waits for the whole device, and a launch blocks while "
    "thousands are pending.", "Dropped buffers are released at a later wait or allocation, which "
    "then lasts until the device is idle.", NVIDIA, kind="note")

# Memory

LATE_ALLOCATION = _add(
    "late_allocation", "It allocates when a command first needs the memory, and crashes if there "
    "is none.", "Buffers and images get `ALLOC_HOST_PTR`, which allocates at once.", POCL_CPU)
LARGE_TRANSFERS_BLOCK = _add(
    "large_transfers_block", "Enqueueing a large transfer waits for earlier commands, deaf to "
    "Ctrl-C.", "A user event holds it back until they have ended.", NVIDIA)
LATE_DOWNLOADS = _add(
    "late_downloads", "A small read or map reaches the host's array after the next command has "
    "started.", "An upload or unmap of that array waits until the host has seen it end.", NVIDIA)
COPIES_ON_CALLER = _add(
    "copies_on_caller", "A blocking transfer on an idle queue runs on the calling thread.",
    "`read` and `write` use that.", INTEL_CPU, kind="shortcut")
OVERLAPPING_SUB_BUFFERS = _add(
    "overlapping_sub_buffers", "Overlapping sub-buffers lose writes and crash on release. So do "
    "those of a buffer that has never been on the device.", "The first sub-buffer moves its "
    "parent there, and [some are copies](#overlapping-sub-buffers).", NVIDIA)
SUB_BUFFER_IN_COPY = _add(
    "sub_buffer_in_copy", "A sub-buffer in a rectangle copy or an image copy crashes, or is read "
    "at the wrong offset.", "The copy names the parent.", POCL.seen("3.1"), RUSTICL)
OFFSET_IN_PIXELS = _add(
    "offset_in_pixels", "A copy from an image multiplies the buffer's offset by the pixel size.",
    "Such a copy goes through a temporary buffer.", RUSTICL)
HEIGHT_FOR_WIDTH = _add(
    "height_for_width", "It takes a region for contiguous if its height, not its width, is the "
    "length of both sides' rows.", "Such a window of the host's array is packed. A buffer's "
    "region is split, on every driver.", RUSTICL)
IMAGE_OVER_BUFFER_IN_COPY = _add(
    "image_over_buffer_in_copy", "Copies to and from a 2D image over a buffer scramble pixels, and "
    "write outside it.", "The copy names the buffer.", RUSTICL)
MIGRATION_CRASHES = _add(
    "migration_crashes", "Migrating a sub-buffer, or anything behind a user event, crashes or "
    "loses data.", "`migrate` and `enqueue_svm_migrate` do nothing.", NVIDIA)
FIRST_LAYER_ONLY = _add(
    "first_layer_only", "It copies only the first layer between a buffer and a 1D image array.",
    "Each layer takes two commands.", NVIDIA)
NO_IMAGE_OVER_SUB_BUFFER = _add(
    "no_image_over_sub_buffer", "It cannot put an image over a sub-buffer, or ignores its offset.",
    "That raises `UnsupportedError`.", POCL, RUSTICL, kind="limit")
WEAK_SUB_DEVICES = _add(
    "weak_sub_devices", "It crashes on a sub-device's image commands, and cannot build for a "
    "sub-device's own parts.", "Those raise `UnsupportedError`.", POCL, kind="limit")
_add(
    "large_commands", "A fill hangs at 2^31 bytes, and writes elsewhere past that offset. "
    "Rectangles and copies between image arrays go wrong past 2^32.",
    "Such commands are split, and copies do what lies beyond.", NVIDIA, kind="note")

# Builds

LASTING_OPTIONS = _add(
    "lasting_options", "It keeps `-w` and `-Werror` for every later build of the process.",
    "`Program` gets their effect without passing them.", NVIDIA)
EMPTY_PARAMETER_LIST = _add(
    "empty_parameter_list", "It miscompiles a kernel with no parameters when asked for argument "
    "info.", "The kernel gets an unused `int`, which other libraries see.", NVIDIA)
NARROW_GLOBAL_SIZE = _add(
    "narrow_global_size", "`get_global_size` is wrong from 2^31 on.",
    "Programs built from source get a macro that is right.", NVIDIA, kind="shortcut")
MISPLACED_CONSTANTS = _add(
    "misplaced_constants", "A `constant` struct with vectors in it may lose its padding in memory.",
    "The kernel that reports types has the compiler work out those bytes.", NVIDIA)
LINK_FORGETS_ARGUMENTS = _add(
    "link_forgets_arguments", "Linking loses argument info, unless it is asked for again.",
    "The link asks for it, which other drivers refuse.", POCL, kind="shortcut")
REPEATED_LINK_INPUT = _add(
    "repeated_link_input", "A link hangs if it is given one program twice.",
    "It is given a copy, made from the program's binary.", RUSTICL)
BUILT_INS_NEED_BUILD = _add(
    "built_ins_need_build", "Built-in kernels need a build, unlike the specification's.",
    "They are built.", POCL, kind="shortcut")
BINARY_COMPILES_ALL = _add(
    "binary_compiles_all", "It compiles every kernel before it gives a binary.",
    "Only the signatures are cached, unless the program is one kernel of a few lines. Its own "
    "cache has the code.", POCL)
COSTLY_BUILDS = _add(
    "costly_builds", "Even an empty program takes 30 to 100 ms to build.",
    "The kernel that reports types is built with the program. Other libraries see it there, as "
    "`cffi_cl_probe`.", POCL, INTEL_CPU, kind="shortcut")
CACHE_SEES_INCLUDES = _add(
    "cache_sees_includes", "Its own cache notices an edit to an included file, and NVIDIA's does "
    "not.", "Any other driver is given a digest of those files in the text, or a random number if "
    "they cannot be known.", POCL, kind="shortcut")
RENAMES_KERNELS = _add(
    "renames_kernels", "A kernel with a built-in function's name, such as `step`, becomes "
    "`_cl_step`.", "`program[\"step\"]` finds it, and `kernel.name` is `step`.", POCL)
BINARY_LOSES_VARIABLES = _add(
    "binary_loses_variables", "Once asked for a binary, it never initialises program-scope "
    "variables.", "The binary comes from a second build.", POCL.seen("7.1"))
NEEDS_SOURCE = _add(
    "needs_source", "It quotes a kernel's faults by their place in the source text.",
    "Programs are not cached, and defines go in a header.", OCLGRIND, kind="limit")
HIDDEN_TYPEDEFS = _add(
    "hidden_typedefs", "It mishandles an image or sampler parameter behind a typedef.",
    "Launching it raises.", POCL, kind="limit")
_add(
    "shared_variables", "It offers no program-scope variables, yet builds them, and programs of "
    "one source share theirs.", "", POCL.seen("3.1"), kind="note")
_add("no_warnings", "The log of a build that succeeds has no warnings.", "", RUSTICL, kind="note")
_add("link_error_exits", "A link error ends the process.", "", OCLGRIND, kind="note")

# Launches

INT_LAUNCH_SIZES = _add(
    "int_launch_sizes", "Offsets, numbers of work-groups, and ids after the first dimension end "
    "at 2^31.", "A launch beyond that raises `UnsupportedError`.", NVIDIA, kind="limit")
UNDERSTATED_GROUP_SIZE = _add(
    "understated_group_size", "It reports a work-group limit of 256 for kernels that run at "
    "1,024.", "The device's limit counts.", NVIDIA, kind="shortcut")
STALE_SVM_ARGUMENT = _add(
    "stale_svm_argument", "It goes on checking an SVM argument after a buffer has replaced it.",
    "Such launches use a `cl_kernel` of their own.", NVIDIA)
NATIVE_ARGUMENT_ORDER = _add(
    "native_argument_order", "A native kernel gets its buffers in another order, and crashes on "
    "sub-buffers.", "It is given mapped addresses.", POCL)
RECORDED_SAMPLER = _add(
    "recorded_sampler", "A command buffer crashes on a launch that takes a sampler.",
    "Such a recording replays launches.", POCL.seen("7.1"))
_add(
    "suggestion_needs_offset", "It suggests no local size without a global offset.",
    "It is given zeros.", RUSTICL.seen("25.0"), kind="note")
_add(
    "shared_struct_arguments", "The work-items of a group share a struct that is passed by value.",
    "To change it in a kernel, copy it first.", POCL, kind="note")

# Arrays

VECTORISES_WORK_ITEMS = _add(
    "vectorises_work_items", "It vectorises across work-items, and not along loops.",
    "Array kernels give each element a work-item.", INTEL_CPU, kind="shortcut")
NO_INLINED_STRUCTS = _add(
    "no_inlined_structs", "It cannot run an inlined function that returns a struct.",
    "Array kernels are built without inlining.", OCLGRIND, kind="shortcut")
LOST_STRUCT_COPIES = _add(
    "lost_struct_copies", "In an unrolled loop, all copies of a struct but the last are lost.",
    "Array kernels copy none of their own, and keep yours apart with a branch. "
    "Your own kernels must copy field by field.", RUSTICL.seen("25.0", fixed_in=(26, 1)))
LOST_LOOP_CONDITION = _add(
    "lost_loop_condition", "In a loop whose next load depends on `flag && table[at] == 0`, all "
    "work-items of a vector take the first one's `flag`.",
    "A search converts bools to bytes first. Your own kernels are not protected.", INTEL_CPU)
LOADS_PAST_LOOP = _add(
    "loads_past_loop", "A loop that is the same for all work-items makes its loads once more after "
    "its end, and crashes if they leave the process's memory.",
    "Array kernels derive their group's id from the work-item's, so their loads differ by "
    "work-item. Your own kernels are not protected.", RUSTICL_CPU.seen("26.3"))
_add(
    "vector_math", "Vector `sin`, `cos` and `tan` of float are wrong beside a lane of 2^23 or "
    "more. In 3.1, so are `pow` and `fmod` of `double8` with AVX-512.",
    "Arrays avoid them; your own kernels do not.", POCL, kind="note")

# fmt: on


def of_driver(platform: str, version: str = "", is_cpu: bool | None = None) -> frozenset[str]:
    """The quirks in force. A platform alone has no `driver_version`, and no type."""
    number = tuple(map(int, re.findall(r"\d+", version)[:3]))
    found = {
        name
        for name, quirk in TABLE.items()
        for driver in quirk.drivers
        if platform.startswith(driver.platform) and quirk.kind != "note"
        if not (driver.only_cpus and is_cpu is False)
        if not (driver.fixed_in and number >= driver.fixed_in)
    }
    added, removed = _switches(os.environ.get("CFFI_CL_QUIRKS", ""))
    return frozenset((found | added) - removed)


def is_tested(platform: str, version: str, device: str) -> bool:
    return any(re.match(pattern, f"{platform}|{version}|{device}") for pattern in _TESTED)


def of_library(path: str) -> frozenset[str]:
    """Those that matter before a driver is loaded, when only its file's name is known."""
    name = os.path.basename(path).lower()
    driver = POCL if "pocl" in name else INTEL_CPU if name.startswith(CPU_EXTRA[1]) else None
    return of_driver(driver.platform if driver else "")


@functools.cache
def _switches(setting: str) -> tuple[set[str], set[str]]:
    known = {name: {name} for name, quirk in TABLE.items() if quirk.kind != "note"}
    known["workarounds"] = {name for name, quirk in TABLE.items() if quirk.kind == "workaround"}
    switches: dict[str, set[str]] = {"+": set(), "-": set()}
    for word in setting.replace(",", " ").split():
        if word[0] not in switches or word[1:] not in known:
            raise ValueError(
                f"CFFI_CL_QUIRKS has {word!r}. It takes +name and -name, with commas between "
                f"them, and the names are {', '.join(sorted(known))}"
            )
        switches[word[0]] |= known[word[1:]]
    return switches["+"], switches["-"]
