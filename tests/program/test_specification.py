"""Uses that the specification allows, and that are easy to refuse or to get wrong."""

import itertools

import numpy as np
import pytest

import cffi_cl as cl
from support import driver, isolated, needs, needs_pyopencl, script

COUNT = "kernel void count(global int *x) { atomic_add(x, N); }"


def counted(queue, program, name="count", **sizes):
    x = cl.Buffer.copy_of(queue.context, np.zeros(1, np.int32))
    program[name](queue, x, **sizes)
    return x.read(queue)[0]


def test_the_last_of_a_repeated_define_holds(queue):
    program = cl.Program(queue.context, COUNT, options="-D N=1 -D N=2")
    assert counted(queue, program, global_size=1) == 2


def test_a_linked_or_saved_program_keeps_its_non_uniform_groups(queue, device):
    needs(device.opencl_version >= (3, 0) and device.non_uniform_work_group_support, "such groups")
    part = cl.Program.compile(queue.context, COUNT, options="-cl-std=CL3.0 -DN=1")
    linked = cl.Program.link(queue.context, [part])
    for program in (linked, cl.Program.from_binaries(queue.context, linked.binaries)):
        assert counted(queue, program, global_size=10, local_size=4) == 10


def test_a_kernel_without_parameters_may_be_called_by_another(queue):
    source = """
        #define KERNEL __kernel
        void helper(void) {}
        kernel void nothing(void) { helper(); }
        kernel void count(global int *x) { nothing(); x[0] = 3; }"""
    program = cl.Program(queue.context, source)
    program["nothing"](queue, global_size=1)
    assert counted(queue, program, global_size=1) == 3


def test_an_image_that_is_only_measured_may_have_any_format(queue):
    source = """
        kernel void count(global int *x, read_only image2d_t i) { x[0] = get_image_width(i); }
        kernel void other(global float4 *x, image2d_t i) { x[0] = read_imagef(i, (int2)0); }"""
    x, image = cl.Buffer(queue.context, 1, np.int32), cl.Image(queue.context, (2, 5, 4), np.int32)
    cl.Program(queue.context, source)["count"](queue, x, image, global_size=1)
    assert x.read(queue)[0] == 5


def test_an_image_may_have_the_format_of_any_branch(queue):
    source = """
        uint whole(read_only image2d_t m) { return read_imageui(m, (int2)0).x; }
        kernel void count(global int *x, read_only image2d_t i) {
            bool is_float = get_image_channel_data_type(i) == CLK_FLOAT;
            x[0] = is_float ? read_imagef(i, (int2)0).x : whole(i);
        }"""
    x = cl.Buffer(queue.context, 1, np.int32)
    image = cl.Image.copy_of(queue.context, np.full((2, 2, 4), 7, np.uint32))
    cl.Program(queue.context, source)["count"](queue, x, image, global_size=1)
    assert x.read(queue)[0] == 7


def test_a_recording_made_while_profiling_replays_on_its_own_queue(queue):
    count = cl.Program(queue.context, COUNT, defines={"N": 1})["count"]
    x = cl.Buffer.copy_of(queue.context, np.zeros(1, np.int32))
    with queue.profile(), cl.Recording(queue) as step:
        count(step, x, global_size=1000)
    step(queue)
    assert (x.read(queue)[0], step.is_native) == (1000, False)


@isolated
def test_an_event_outlives_its_queue(queue):
    with cl.Queue(queue.context) as passing:
        event = passing.enqueue_marker()
        assert event.command_queue == passing
        event.wait()
    assert cl.Event.from_int_ptr(event.int_ptr).done
    with pytest.raises(cl.ClosedError):
        event.command_queue  # noqa: B018


@isolated
def test_an_address_of_another_kind_of_object_is_refused(queue):
    needs(driver() != "Oclgrind", "objects that can be told apart")
    context = queue.context
    program = cl.Program(context, COUNT, defines={"N": 1})
    objects = [queue.device.platform, queue.device, context, queue, cl.Buffer(context, 8), program]
    objects += [program["count"], queue.enqueue_marker(), cl.Sampler(context)]
    for given, wanted in itertools.product(objects, objects):
        if given is wanted:
            assert type(wanted).from_int_ptr(given.int_ptr) == given
        else:
            with pytest.raises(TypeError, match="but not a"):
                type(wanted).from_int_ptr(given.int_ptr)


@isolated
def test_another_librarys_kernel_is_checked_without_argument_info():
    needs_pyopencl()  # First: its loader crashes on objects that are older than itself.
    import pyopencl as peer

    queue = cl.Queue()
    source = "typedef int whole; kernel void count(global whole *x) { x[0] = N; }"
    theirs = peer.Program(peer.Context.from_int_ptr(queue.context.int_ptr), source)
    their_kernel = theirs.build(["-DN=4"], cache_dir=False).count
    count = cl.Kernel.from_int_ptr(their_kernel.int_ptr)
    assert counted(queue, {"count": count}, global_size=1) == 4
    with pytest.raises(TypeError, match="not of int32"):
        count(queue, cl.Buffer(queue.context, 1, np.float32), global_size=1)


def test_a_child_process_sees_the_same_drivers():
    script("""
        import subprocess, sys, cffi_cl as cl
        listing = "import cffi_cl as cl; print(cl.devices())"
        ours = str(cl.devices())
        theirs = subprocess.check_output([sys.executable, "-c", listing], text=True)
        assert theirs.strip() == ours""")
