"""OpenGL sharing, against a stand-in: no driver here offers it."""

import numpy as np
import pytest

import cffi_cl as cl
from cffi_cl import gl, raw
from cffi_cl._driver.native import Library, Native
from cffi_cl.proxy import answer
from support import Discrete, Forward, needs

ffi = raw.ffi


class Sharing(Forward):
    """OpenGL's objects are ordinary ones here. It notes what it is asked."""

    extension = b"cl_khr_gl_sharing"

    def __init__(self):
        super().__init__()
        self.log = []

    def clGetDeviceInfo(self, device, query, *rest):
        if query == raw.CL_DEVICE_EXTENSIONS:
            return answer(self.extension + b"\0", *rest)
        return super().clGetDeviceInfo(device, query, *rest)

    def clCreateContext(self, properties, *rest):
        self.properties = bytes(ffi.buffer(properties)) if properties else b""
        return self.inner.clCreateContext(ffi.NULL, *rest)

    def clGetContextInfo(self, context, query, *rest):
        if query == raw.CL_CONTEXT_PROPERTIES:
            return answer(self.properties, *rest)
        return self.inner.clGetContextInfo(context, query, *rest)

    def clGetGLContextInfoKHR(self, properties, query, *rest):
        return answer(bytes(ffi.buffer(ffi.new("void **", cl.select_device().handle))), *rest)

    def clCreateFromGLBuffer(self, context, flags, name, status):
        self.log.append(("buffer", flags, name))
        return self.inner.clCreateBuffer(context, flags, 32, ffi.NULL, status)

    def clCreateFromGLTexture(self, context, flags, *rest):
        self.log.append(("image", flags, *rest[:-1]))
        pixel = ffi.new("cl_image_format *", [raw.CL_RGBA, raw.CL_UNORM_INT8])
        shape = ffi.new("cl_image_desc *", [raw.CL_MEM_OBJECT_IMAGE2D, 3, 2])
        return self.inner.clCreateImage(context, flags, pixel, shape, ffi.NULL, rest[-1])

    clCreateFromGLRenderbuffer = clCreateFromGLTexture

    def call(self, name, *arguments):
        if not name.endswith("GLObjects"):
            return super().call(name, *arguments)
        self.log.append((name, list(arguments[2])))
        return self.inner.clEnqueueMarkerWithWaitList(arguments[0], *arguments[3:])


def test_objects_are_shared_acquired_and_released():
    api = Sharing()
    platform = cl.platforms(api)[0]
    properties = gl.context_properties(platform, 0x7F00_0000_1000, egl_display=0x2000)
    assert list(properties)[1:] == [
        (raw.CL_GL_CONTEXT_KHR, 0x7F00_0000_1000),
        (raw.CL_EGL_DISPLAY_KHR, 0x2000),
    ]
    queue = cl.Queue(cl.Context(gl.current_device(platform, properties), properties=properties))
    vertices = gl.buffer(queue.context, 5, cl.vector_dtype("float4"))
    texture = gl.texture(queue.context, 6, level=1, access="w")
    assert (vertices.shape, vertices.reference_count) == ((2, 4), 1)
    assert (texture.shape, texture.dtype) == ((2, 3, 4), np.uint8)
    assert gl.renderbuffer(queue.context, 7, access="r").global_size == (3, 2)
    with pytest.raises(ZeroDivisionError), gl.acquired(queue, vertices, texture):
        vertices.fill(queue, 1 / 0)
    handles = [vertices.handle, texture.handle]
    assert api.log == [
        ("buffer", raw.CL_MEM_READ_WRITE, 5),
        ("image", raw.CL_MEM_WRITE_ONLY, gl.TEXTURE_2D, 1, 6),
        ("image", raw.CL_MEM_READ_ONLY, 7),
        ("clEnqueueAcquireGLObjects", handles),
        ("clEnqueueReleaseGLObjects", handles),
    ]
    with pytest.raises(ValueError, match="does not share"):
        gl.buffer(api.queue().context, 5)


class LikeApple(Sharing, Discrete):
    """The functions are the library's own exports, under an extension of another name."""

    extension = b"cl_APPLE_gl_sharing"

    def clGetDeviceIDs(self, platform, kind, *rest):
        return self.inner.clGetDeviceIDs(platform, raw.CL_DEVICE_TYPE_ALL, *rest)

    def clGetExtensionFunctionAddressForPlatform(self, platform, name):
        return ffi.NULL

    def clGetGLContextInfoKHR(self, *arguments):
        raise AssertionError("Apple's framework does not have it")


def test_a_cgl_share_group_is_all_that_apples_extension_takes():
    api = LikeApple()
    driver = Native(Library(api, "a stand-in"), cl.select_device().platform.handle)
    (platform,) = cl.platforms(driver)
    properties = gl.context_properties(platform, cgl_share_group=0x3000)
    assert list(properties)[1:] == [(0x10000000, 0x3000)]
    assert gl.context_properties(platform, 0x1000, cgl_share_group=0x3000) == properties
    queue = cl.Queue(cl.Context(gl.current_device(platform, properties), properties=properties))
    vertices = gl.buffer(queue.context, 5, np.int32)
    with gl.acquired(queue, vertices):
        vertices.fill(queue, 7)
        assert vertices.read(queue).tolist() == [7] * 8
    names = ["buffer", "clEnqueueAcquireGLObjects", "clEnqueueReleaseGLObjects"]
    assert [name for name, *_ in api.log] == names
    for wrong in ({}, {"egl_display": 1}, {"egl_display": 1, "cgl_share_group": 1}):
        with pytest.raises(ValueError, match="cgl_share_group"):
            gl.context_properties(platform, **wrong)


def test_a_driver_without_the_extension_is_not_called(context, device):
    needs("cl_khr_gl_sharing" not in device.extensions, "a reason to refuse")
    with pytest.raises(cl.UnsupportedError, match="cl_khr_gl_sharing"):
        gl.buffer(context, 1)
