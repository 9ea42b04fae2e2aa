import pickle

import pytest

import cffi_cl as cl
from cffi_cl import raw
from cffi_cl._driver.calls import version_of
from cffi_cl._generated.needs import NEEDS
from support import needs

ffi = raw.ffi


def test_a_c_program_runs_line_for_line(device):
    status, out = ffi.new("cl_int *"), ffi.new("int[4]")
    context = raw.clCreateContext(ffi.NULL, 1, [device.handle], ffi.NULL, ffi.NULL, status)
    queue = raw.clCreateCommandQueue(context, device.handle, 0, status)
    text = ffi.new("char[]", b"kernel void f(global int *x) { x[get_global_id(0)] = 7; }")
    program = raw.clCreateProgramWithSource(context, 1, [text], ffi.NULL, status)
    raw.check(raw.clBuildProgram(program, 0, ffi.NULL, b"", ffi.NULL, ffi.NULL))
    kernel = raw.clCreateKernel(program, b"f", status)
    memory = raw.clCreateBuffer(context, raw.CL_MEM_READ_WRITE, 16, ffi.NULL, status)
    raw.check(raw.clSetKernelArg(kernel, 0, ffi.sizeof("cl_mem"), ffi.new("cl_mem *", memory)))
    no_events = (0, ffi.NULL, ffi.NULL)
    raw.check(raw.clEnqueueNDRangeKernel(queue, kernel, 1, ffi.NULL, [4], ffi.NULL, *no_events))
    raw.check(raw.clEnqueueReadBuffer(queue, memory, raw.CL_TRUE, 0, 16, out, *no_events))
    assert list(out) == [7] * 4
    made = {"MemObject": memory, "Kernel": kernel, "Program": program, "CommandQueue": queue}
    for noun, handle in {**made, "Context": context}.items():
        raw.check(getattr(raw, f"clRelease{noun}")(handle))


def test_what_the_platform_lacks_is_refused_before_the_driver_sees_it(device):
    platform = device.platform
    has = platform.extensions.union(*(d.extensions for d in platform.devices()), ["cl_loader_info"])
    lacking = [
        name
        for name, need in NEEDS.items()
        if (version_of(need) > platform.opencl_version if need[0].isdigit() else need not in has)
    ]
    assert len(lacking) > 20
    for name in lacking:
        arguments = [ffi.NULL] * len(ffi.typeof(f"{name}_pointer").args)
        with pytest.raises(cl.UnsupportedError, match=f"{name} needs .*{NEEDS[name]}"):
            getattr(platform.api, name)(*arguments)


def test_raw_refuses_by_the_platform_of_its_handles(context, device):
    needs("cl_arm_import_memory" not in device.extensions, "a reason to refuse")
    with pytest.raises(cl.UnsupportedError) as caught:
        raw.clImportMemoryARM(context.handle, 0, ffi.NULL, ffi.NULL, 0, ffi.NULL)
    assert device.platform.name in str(caught.value)


@pytest.mark.any_driver
def test_every_function_is_there_and_nothing_else():
    assert all(callable(getattr(raw, name)) for name in NEEDS)
    assert not hasattr(raw, "clMakeCoffee")


@pytest.mark.any_driver
@pytest.mark.parametrize(
    ("group", "value", "name"),
    [
        ("cl_device_type", 4, "CL_DEVICE_TYPE_GPU"),
        ("cl_device_type", 6, "CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU"),
        ("cl_device_type", 0xFFFFFFFF, "CL_DEVICE_TYPE_ALL"),
        ("cl_device_type", 4 | 1 << 40, "CL_DEVICE_TYPE_GPU | 0x10000000000"),
        ("cl_mem_flags", 0, "0"),
        ("cl_mem_flags", 1 << 36, "CL_MEM_PROTECTED_ALLOC_ARM"),
        ("cl_device_info", 0x102A, "CL_DEVICE_QUEUE_ON_HOST_PROPERTIES"),
        ("cl_channel_order", raw.CL_sRGB, "CL_sRGB"),
        ("cl_channel_order", 0x7777, "0x7777"),
        ("errorCode", -1000, "CL_INVALID_GL_SHAREGROUP_REFERENCE_KHR"),
        ("errorCode", raw.CL_DBL_MIN_EXP, "-1021"),
        ("errorCode", -9999, "-9999"),
    ],
)
def test_string_for(group, value, name):
    assert getattr(raw, f"stringFor_{group}")(value) == name


@pytest.mark.any_driver
def test_enums_print_as_names_and_accept_unknown_values():
    kinds = cl.enums.DeviceType
    assert (str(kinds.GPU), f"{kinds.GPU | kinds.CPU}", f"{kinds.GPU:#x}") == (
        "GPU",
        "CPU|GPU",
        "0x4",
    )
    assert kinds.GPU in kinds(6)
    assert kinds.CPU not in kinds.GPU
    assert kinds(6 | 1 << 50) & ~kinds.CPU == 4 | 1 << 50
    unknown = pickle.loads(pickle.dumps(cl.enums.ChannelOrder(0x7777)))
    assert (unknown, str(unknown), type(unknown)) == (0x7777, "0x7777", cl.enums.ChannelOrder)
    assert all(len(getattr(cl.enums, name).__members__) for name in cl.enums.__all__)


@pytest.mark.any_driver
def test_a_status_raises_its_class_and_says_what_it_means_for_the_call():
    raw.check(raw.CL_SUCCESS)
    with pytest.raises(cl.errors.InvalidValue, match="range lies outside") as caught:
        raw.check(raw.CL_INVALID_VALUE, "clEnqueueReadBuffer")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, error.function) == (-30, "clEnqueueReadBuffer")
    with pytest.raises(MemoryError):
        raw.check(raw.CL_MEM_OBJECT_ALLOCATION_FAILURE)
    with pytest.raises(cl.Error, match="unknown status") as caught:
        raw.check(-9999)
    assert caught.value.code == -9999
