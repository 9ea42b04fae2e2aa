"""Makes the kernel and the launch that a setting stands for."""

from __future__ import annotations

from typing import Any

from cffi_cl._program.build.c_text import has_word
from cffi_cl._program.kernel import Kernel
from cffi_cl._program.launch.arguments import LocalMemory
from cffi_cl._program.launch.bound import BoundLaunch
from cffi_cl._program.launch.geometry import round_up
from cffi_cl._program.program import Program
from cffi_cl._runtime.device import Device
from cffi_cl._tuning.search import Unfit
from cffi_cl._tuning.space import Setting, axes_of, proposed_sizes, value_for
from cffi_cl.errors import BuildError


class Variants:
    def __init__(
        self,
        kernel: Kernel,
        device: Device,
        arguments: list[Any],
        global_size: Any,
        global_offset: Any,
        pad: bool,
    ) -> None:
        self.kernel, self.device, self.arguments, self.pad = kernel, device, arguments, pad
        self.global_size, self.global_offset = global_size, global_offset
        self._built: dict[str, Kernel | str] = {}
        """By defines, each kernel, or why there is none."""

    def kernel_for(self, setting: Setting) -> Kernel:
        if not setting.defines:
            return self.kernel
        if (key := repr(setting.defines)) not in self._built:
            self._built[key] = self._build(setting)
        if isinstance(built := self._built[key], str):
            raise Unfit("skipped", built)
        return built

    def _build(self, setting: Setting) -> Kernel | str:
        if (source := self.kernel._built.source) is None:
            raise ValueError(
                "defines can be searched only for a program that was built from source in one step"
            )
        try:
            program = Program._from_source(self.kernel._context, source.redefined(setting.defines))
        except BuildError as error:
            lines = str(error).splitlines()
            return next((line for line in lines if "error" in line), lines[-1]).strip()
        if self.kernel.name not in program:
            return f"the program has no kernel {self.kernel.name}"
        return program[self.kernel.name]

    def global_size_for(self, setting: Setting) -> Any:
        size = value_for(setting, self.global_size)
        if not self.pad:
            return size
        group = axes_of(setting.local_size)
        if not group:
            required = self.kernel_for(setting).work_group_info(self.device).compile_work_group_size
            group = tuple(n or 1 for n in required[: len(axes_of(size))])
        padded = round_up(axes_of(size), group)
        return padded[0] if isinstance(size, int) else padded

    def launch_for(self, setting: Setting) -> tuple[BoundLaunch, list[Any]]:
        """With the arguments that it was given. Raises `Unfit`."""
        size, offset = self.global_size_for(setting), value_for(setting, self.global_offset)
        values = [value_for(setting, argument) for argument in self.arguments]
        kernel = self.kernel_for(setting)
        try:
            launch = kernel.bind(
                *values, global_size=size, local_size=setting.local_size, global_offset=offset
            )
            launch._binding.check_on(self.device)
        except (ValueError, OverflowError) as error:
            raise Unfit("skipped", str(error).removeprefix(f"{kernel.name}(): ")) from None
        return launch, values

    def default_local_sizes(self, setting: Setting) -> list[Any]:
        """Those to try if the user lists none."""
        info, source = self.kernel.work_group_info(self.device), self.kernel._built.source
        if any(info.compile_work_group_size):
            return [None]
        # Some drivers report a few bytes of local memory for any kernel.
        declares = not source or any(has_word(source.code, word) for word in ("local", "__local"))
        if (declares and info.local_mem_size > 1) or LocalMemory in map(type, self.arguments):
            raise TypeError(
                f"{self.kernel.name}() has local memory of a fixed size, which a large work-group "
                "might overrun. List the sizes that it allows, as in local_size=[32, 64]"
            )
        sizes = proposed_sizes(self.device, value_for(setting, self.global_size), self.pad)
        needs_size = any(p.form == "local" for p in self.kernel._launcher.signature.parameters)
        return sizes if needs_size else [None, *sizes]
