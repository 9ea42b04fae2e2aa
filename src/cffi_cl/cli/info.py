"""List the devices, or everything that their drivers say about them."""

from __future__ import annotations

import argparse
import contextlib
import enum
import json
from typing import Any

import cffi_cl as cl
from cffi_cl._base.query import Query
from cffi_cl.cli.common import in_units, print_table

_SUMMARY = (
    "name vendor version driver_version max_compute_units max_clock_frequency global_mem_size "
    "max_mem_alloc_size local_mem_size max_work_group_size image_support extensions"
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="every query that the drivers answer")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    from cffi_cl._runtime.selection import positions  # The other commands load less.

    devices, chosen = positions(), None
    if devices:
        with contextlib.suppress(cl.errors.DeviceNotFound):
            chosen = cl.select_device()
    if options.json:
        print(json.dumps(_report(devices, chosen, options.all), indent=2))
    elif options.all:
        _print_all(devices)
    elif devices:
        head = ["", "Device", "Type", "Platform", "OpenCL", "Units", "Memory", "fp64", ""]
        print_table([head, *(_row(place, d, d is chosen) for place, d in devices.items())])
    if not devices:
        raise cl.errors.DeviceNotFound("there is no OpenCL device; `cffi-cl doctor` says why")
    return 0


def _row(place: str, device: cl.Device, is_chosen: bool) -> list[str]:
    return [
        *(place, device.name.strip(), device.kind, device.platform.name),
        "{}.{}".format(*device.opencl_version),
        *(str(device.max_compute_units), in_units(device.global_mem_size)),
        "yes" if "cl_khr_fp64" in device.extensions else "no",
        "default" if is_chosen else "" if device.available else "unavailable",
    ]


def _report(devices: dict[str, cl.Device], chosen: cl.Device | None, is_whole: bool) -> Any:
    def described(subject: Any, names: str) -> dict[str, Any]:
        answers = _answers(subject) if is_whole else {n: getattr(subject, n) for n in names.split()}
        return {name: _plain(answer) for name, answer in answers.items()}

    return [
        described(platform, "name vendor version")
        | {
            "devices": [
                {"position": place, "kind": d.kind, "default": d is chosen} | described(d, _SUMMARY)
                for place, d in devices.items()
                if d.platform == platform
            ]
        }
        for platform in cl.platforms()
    ]


def _print_all(devices: dict[str, cl.Device]) -> None:
    for number, platform in enumerate(cl.platforms()):
        own = {f"Device {place}": d for place, d in devices.items() if d.platform == platform}
        for title, subject in {f"Platform {number}": platform, **own}.items():
            print(title)
            print_table([[name, _text(_plain(a))] for name, a in _answers(subject).items()], "  ")


def _answers(subject: Any) -> dict[str, Any]:
    """An extension's query is asked only where it is listed: elsewhere its number may be reused."""
    answers = {}
    members = (member for base in type(subject).__mro__ for member in vars(base).values())
    for query in [member for member in members if isinstance(member, Query)]:
        if query.needs[0].isdigit() or query.needs in subject.extensions:
            with contextlib.suppress(cl.Error):
                answers[query.attribute] = getattr(subject, query.attribute)
    return answers


def _plain(answer: Any) -> Any:
    if hasattr(answer, "_asdict"):
        return {name: _plain(field) for name, field in answer._asdict().items()}
    if isinstance(answer, tuple | frozenset):
        return [_plain(item) for item in (answer if isinstance(answer, tuple) else sorted(answer))]
    if isinstance(answer, cl.Platform | cl.Device):
        return answer.name
    if isinstance(answer, bytes):
        return answer.hex()
    return str(answer) if isinstance(answer, enum.Enum | cl.Version) else answer


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ":".join(map(_text, value.values()))
    return " ".join(map(_text, value)) if isinstance(value, list) else str(value)
