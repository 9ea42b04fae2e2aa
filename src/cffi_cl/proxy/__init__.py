"""OpenCL implemented in Python: proxies for tracing, faults and leaks, reachable from C."""

from cffi_cl._generated.implementation import Implementation as Implementation
from cffi_cl.proxy.exporting import export as export
from cffi_cl.proxy.faults import FaultInjector as FaultInjector
from cffi_cl.proxy.forwarding import Proxy as Proxy
from cffi_cl.proxy.from_scratch import Handles as Handles
from cffi_cl.proxy.from_scratch import answer as answer
from cffi_cl.proxy.leaks import LeakChecker as LeakChecker
from cffi_cl.proxy.leaks import Live as Live
from cffi_cl.proxy.leaks import OverReleaseError as OverReleaseError
from cffi_cl.proxy.tracing import Call as Call
from cffi_cl.proxy.tracing import Tracer as Tracer
