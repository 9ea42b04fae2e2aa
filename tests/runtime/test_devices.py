import os
import re
import subprocess

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import raw
from cffi_cl._base.query import Query
from cffi_cl._generated.queries import DeviceQueries
from support import Forward, eventually, floats, kernels_for, needs, tool


def same_as_clinfo(ours, text):
    if isinstance(ours, bool):
        return text == f"CL_{ours}".upper()
    if isinstance(ours, str):
        return ours.strip() == text
    if isinstance(ours, bytes):
        return ours.hex() == text.replace("-", "")
    if isinstance(ours, frozenset):
        return ours == set(text.split())
    if isinstance(ours, cl.Platform | cl.Device):
        return True
    if hasattr(ours, "pci_bus"):
        return text == "PCI-E, {:04x}:{:02x}:{:02x}.{}".format(*ours)
    words = [word for word in re.split(r"[\s|]+", text) if word]
    if isinstance(ours, tuple):
        if ours and hasattr(ours[0], "version"):
            return " ".join(f"{item.name}:{item.version:#x}" for item in ours) == text
        return [item for item in ours if item] == [n for n in map(number, words) if n]
    return ours == sum(map(number, words))


def number(word):
    if word == "CL_COMMAND_BUFFER_CAPABILITY_OUT_OF_ORDER_KHR":
        return 8  # The headers have dropped the name.
    return getattr(raw, word) if word.startswith("CL_") else int(word, 0)


def test_every_query_that_clinfo_prints_has_its_value(device):
    library = os.environ.get("CFFI_CL_LIBRARY")
    environment = {**os.environ, **({"OCL_ICD_VENDORS": library} if library else {})}
    printed = subprocess.check_output([tool("clinfo"), "--raw"], text=True, env=environment)
    devices = {}
    for tag, name, value in re.findall(r"(?m)^\[(\S+/\d+)\] +(CL_\w+) *(.*)$", printed):
        devices.setdefault(tag, {})[name] = value.strip()
    listed = [
        values for values in devices.values() if values["CL_DEVICE_NAME"] == device.name.strip()
    ]
    needs(listed, "a loader that clinfo can use")
    compared = 0
    for name, text in listed[0].items():
        # clinfo also prints queries of kernels, vendors' unpublished ones, and errors.
        if name.startswith(("CL_DEVICE", "CL_DRIVER")) and hasattr(raw, name) and "<" not in text:
            if name == "CL_DEVICE_LUID_KHR" and not device.luid_valid_khr:
                continue  # NVIDIA's driver then writes nothing.
            if "CL_UNKNOWN_FP_ATOMIC_BIT" in text:
                continue  # clinfo garbles the capabilities of float atomics.
            ours = device.info(getattr(raw, name))
            if device.kind == "cpu" and re.search("GLOBAL_MEM_SIZE|MEM_ALLOC|CLOCK_FREQ", name):
                assert ours == pytest.approx(int(text), rel=1), name  # These follow the load.
            elif name in ("CL_DEVICE_DOUBLE_FP_CONFIG", "CL_DEVICE_HALF_FP_CONFIG"):
                # clinfo shows this bit for single precision only.
                assert same_as_clinfo(ours & ~raw.CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, text)
            else:
                assert same_as_clinfo(ours, text), (name, ours, text)
            compared += 1
    assert compared > 60


def test_every_property_answers_or_says_what_it_needs(device):
    answered = 0
    for name, query in vars(DeviceQueries).items():
        if isinstance(query, Query):
            try:
                getattr(device, name)
                answered += 1
            except cl.UnsupportedError as error:
                assert query.needs in str(error)
    assert answered > 70


def test_queries_are_typed(device):
    assert device.platform in cl.platforms()
    assert device in device.platform.devices(device.kind)
    assert isinstance(device.type, cl.enums.DeviceType)
    assert device.endian_little is True
    assert "cl_khr_byte_addressable_store" in device.extensions
    assert device.info(raw.CL_DEVICE_NAME) == device.name in repr(device)
    assert device.parent_device is None
    with pytest.raises(cl.errors.InvalidValue):
        device.info(0x7777)


def test_a_fixed_property_is_read_once():
    api = Forward()
    queue = api.queue()
    assert queue.device.max_compute_units == cl.select_device().max_compute_units
    api.counts.clear()
    assert queue.device.max_compute_units == queue.context.devices[0].max_compute_units
    assert queue.reference_count == queue.reference_count
    assert api.counts == {"clGetCommandQueueInfo": 2}


def test_selection(device, monkeypatch):
    platform = device.platform
    position = f"{cl.platforms().index(platform)}:{platform.devices().index(device)}"
    for query in (position, device.kind.upper(), device.name[1:].swapcase()):
        assert cl.select_device(query) == device
    monkeypatch.setenv("CFFI_CL_DEVICE", "abacus")
    with pytest.raises(cl.errors.DeviceNotFound, match="CFFI_CL_DEVICE='abacus'") as caught:
        cl.Queue()
    assert f"{position}  {device!r}" in str(caught.value)


def test_a_queue_takes_the_bits_of_another(context):
    timed = cl.Queue(context, properties=cl.Queue(context, profiling=True).properties)
    assert cl.Buffer(context, 4).enqueue_fill(timed, 0).duration >= 0
    with pytest.raises(ValueError, match="on_device"):
        cl.Queue(context, properties=raw.CL_QUEUE_ON_DEVICE)
    with pytest.raises(TypeError, match="properties are a dict"):
        cl.Queue(context, properties=[raw.CL_QUEUE_SIZE, 16, 0])


def test_context_properties(device):
    platform = device.platform
    properties = cl.ContextProperties(platform=platform)
    assert str(properties) == f"cl_context_properties[CL_CONTEXT_PLATFORM={platform.int_ptr:#x}]"
    assert list(properties) == [(raw.CL_CONTEXT_PLATFORM, platform.int_ptr)]
    assert cl.Context(device, properties=properties).properties == properties
    assert cl.Context(properties=properties).platform == platform
    with pytest.raises(ValueError, match="CL_CONTEXT_PLATFORM is given twice"):
        properties.add(raw.CL_CONTEXT_PLATFORM, 1)
    with pytest.raises(OverflowError):
        properties.add(1, 2**64)
    properties = cl.ContextProperties().add(raw.CL_GL_CONTEXT_KHR, 0xFFFF_8000_0000_1230)
    assert "CL_GL_CONTEXT_KHR=0xffff800000001230" in str(properties)


@pytest.mark.any_driver
def test_property_lists_nest_and_end_in_zero():
    listed = cl.PropertyList("cl_queue_properties", {raw.CL_QUEUE_SIZE: 5, 9: [1, 2]})
    assert list(listed.to_c()) == [raw.CL_QUEUE_SIZE, 5, 9, 1, 2, 0, 0]
    assert str(listed) == "cl_queue_properties[CL_QUEUE_SIZE=0x5, 0x9=(0x1, 0x2)]"
    assert cl.PropertyList("cl_queue_properties").to_c() == raw.ffi.NULL


def test_contexts_over_a_platform_and_by_type(device):
    assert list(cl.Context(device.platform).devices) == device.platform.devices()
    assert device in cl.Context.from_type(device.kind, device.platform).devices
    with pytest.raises(ValueError, match="one or more devices"):
        cl.Context([])
    with pytest.raises(TypeError, match=r"Queue\(device=device\)"):
        cl.Queue(device)


def test_sub_devices_share_a_context_with_a_queue_each(device):
    needs(device.partition_max_sub_devices > 1 and device.max_compute_units > 1, "partitioning")
    parts = device.partition(equally=1)[:2]
    assert [(part.parent_device, part.max_compute_units) for part in parts] == [(device, 1)] * 2
    context = cl.Context(parts)
    first, second = (cl.Queue(context, part) for part in parts)
    add, x = kernels_for(context)["add"], floats(context, 1, 2)
    add(second, x, 10, global_size=2, wait_for=[add.enqueue(first, x, 1, global_size=2)])
    assert x.read(second).tolist() == [12, 13]
    with pytest.raises(ValueError, match="compute units"):
        device.partition(counts=[device.max_compute_units, 1])
    with pytest.raises(ValueError, match="not a device of"):
        cl.Queue(cl.Context(parts[0]), parts[1])


def test_timers(device):
    try:
        first = device.timers()
    except cl.UnsupportedError as error:
        assert "timers" in str(error)
        needs(False, "timers")
    assert first[0] <= device.timers()[0]
    assert first[1] <= device.host_timer()


def test_the_drivers_reports_reach_on_error(device):
    class Complaining(Forward):
        def clCreateContext(self, *arguments):
            self.notify, self.user_data = arguments[3:5]
            return self.inner.clCreateContext(*arguments)

    api, messages = Complaining(), []
    context = cl.Context(cl.platforms(api)[0].devices()[api.index], on_error=messages.append)
    api.notify(b"trouble", raw.ffi.NULL, 0, api.user_data)
    eventually(lambda: messages == ["trouble"])
    context.close()


def test_destroyed_callbacks(device):
    context, seen = cl.Context(device), []
    buffer = cl.Buffer(context, 4, np.float32)
    buffer.add_destroyed_callback(lambda: seen.append("buffer"))
    buffer.close()
    eventually(lambda: seen == ["buffer"])
    needs(device.platform.opencl_version >= (3, 0), "OpenCL 3.0")
    context.add_destroyed_callback(lambda: seen.append("context"))
    context.close()
    eventually(lambda: seen == ["buffer", "context"])
