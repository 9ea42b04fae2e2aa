"""What a status usually means, in general and for a particular call."""

_BY_STATUS = {
    "DEVICE_NOT_FOUND": "no device of that type is present",
    "DEVICE_NOT_AVAILABLE": "the device is offline, or another process has it exclusively",
    "COMPILER_NOT_AVAILABLE": "this driver runs only binaries",
    "MEM_OBJECT_ALLOCATION_FAILURE": "the device is out of memory; close what you no longer need",
    "OUT_OF_RESOURCES": "the device is out of memory, or an earlier kernel went out of bounds",
    "OUT_OF_HOST_MEMORY": "the driver could not allocate host memory",
    "PROFILING_INFO_NOT_AVAILABLE": "it takes a finished command of a Queue(profiling=True)",
    "MEM_COPY_OVERLAP": "the source and destination ranges overlap",
    "IMAGE_FORMAT_MISMATCH": "the two images must have one format",
    "IMAGE_FORMAT_NOT_SUPPORTED": "Image.supported_formats(context) lists those that work",
    "BUILD_PROGRAM_FAILURE": "the program's build log says why",
    "COMPILE_PROGRAM_FAILURE": "the program's build log says why",
    "LINK_PROGRAM_FAILURE": "a function is defined twice, or not at all",
    "MISALIGNED_SUB_BUFFER_OFFSET": "the offset must be a multiple of mem_base_addr_align bits",
    "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST": "a command that this one waited for has failed",
    "DEVICE_PARTITION_FAILED": "the device cannot be split that way",
    "KERNEL_ARG_INFO_NOT_AVAILABLE": "build from source, with -cl-kernel-arg-info",
    "INVALID_VALUE": "an argument is out of range, or null where it is needed",
    "INVALID_PLATFORM": "the handle is no platform of this loader",
    "INVALID_DEVICE": "the device is not one of the context's or program's",
    "INVALID_CONTEXT": "the objects belong to different contexts, or the context was released",
    "INVALID_QUEUE_PROPERTIES": "the device does not offer that kind of queue",
    "INVALID_COMMAND_QUEUE": "the queue was released, or an earlier kernel crashed on it",
    "INVALID_HOST_PTR": "a host pointer goes with USE_HOST_PTR or COPY_HOST_PTR, and only so",
    "INVALID_MEM_OBJECT": "the handle was released, or is of the wrong kind",
    "INVALID_IMAGE_SIZE": "the image is larger than the device allows",
    "INVALID_BINARY": "the binary was made for another device or driver version",
    "INVALID_BUILD_OPTIONS": "the compiler does not know one of the options",
    "INVALID_COMPILER_OPTIONS": "the compiler does not know one of the options",
    "INVALID_LINKER_OPTIONS": "the linker does not know one of the options",
    "INVALID_PROGRAM_EXECUTABLE": "the program has not been built for this device",
    "INVALID_KERNEL_NAME": "the program has no kernel of that name",
    "INVALID_ARG_INDEX": "the kernel has fewer parameters",
    "INVALID_ARG_VALUE": "the value does not suit the parameter",
    "INVALID_ARG_SIZE": "the value's size is not that of the parameter's type",
    "INVALID_KERNEL_ARGS": "not every argument has been set",
    "INVALID_WORK_DIMENSION": "a launch has one, two or three dimensions",
    "INVALID_WORK_GROUP_SIZE": "the local size must divide the global size and fit the kernel",
    "INVALID_WORK_ITEM_SIZE": "a local size is above the device's max_work_item_sizes",
    "INVALID_GLOBAL_WORK_SIZE": "a global size is zero, or too large for the device",
    "INVALID_EVENT_WAIT_LIST": "the count and the list disagree, or an event was released",
    "INVALID_OPERATION": "the device lacks the feature, or the object's state forbids the call",
    "INVALID_GL_OBJECT": "the OpenGL object does not exist or has no storage yet",
    "INVALID_BUFFER_SIZE": "the size is zero, or above the device's max_mem_alloc_size",
    "INVALID_PROPERTY": "a key is unknown or repeated, or its value is not allowed",
    "INVALID_DEVICE_PARTITION_COUNT": "the counts exceed the device's compute units",
    "INVALID_SPEC_ID": "the module has no specialisation constant with that id",
    "PLATFORM_NOT_FOUND_KHR": "the loader found no driver; `cffi-cl doctor` says what to install",
}

# By a part of the function's name.
_BY_CALL = {
    ("Info", "INVALID_VALUE"): "the driver does not know the query, or the result does not fit",
    ("NDRange", "OUT_OF_RESOURCES"): (
        "the kernel needs too many registers or too much local memory at this local size, "
        "or an earlier kernel went out of bounds"
    ),
    ("clEnqueueRead", "INVALID_VALUE"): "the range lies outside the object, or is empty",
    ("clEnqueueWrite", "INVALID_VALUE"): "the range lies outside the object, or is empty",
    ("clEnqueueCopy", "INVALID_VALUE"): "a range lies outside its object, or is empty",
    ("clEnqueueFill", "INVALID_VALUE"): "the pattern's size must be 2^n and divide the range",
    ("clEnqueueRead", "INVALID_OPERATION"): "the object's HOST_* flags forbid reading",
    ("clEnqueueWrite", "INVALID_OPERATION"): "the object's HOST_* flags forbid writing",
    ("clEnqueueMap", "INVALID_OPERATION"): "the object's HOST_* flags forbid that access",
    ("clCreateBuffer", "INVALID_VALUE"): "the flags contradict each other",
    ("clSetUserEventStatus", "INVALID_OPERATION"): "a user event is set only once",
}


def hint(status_name: str, function: str) -> str:
    status = status_name.removeprefix("CL_")
    special = (text for (part, of), text in _BY_CALL.items() if of == status and part in function)
    return next(special, _BY_STATUS.get(status, ""))
