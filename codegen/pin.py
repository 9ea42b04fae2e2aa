"""Obtains and verifies the pinned inputs: `python -m codegen.pin`."""

import hashlib
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

from codegen.model import InputError

INPUTS = Path(__file__).parent.parent / "cl_headers"


@dataclass(frozen=True)
class Source:
    release: str
    wheel: str
    folder_in_wheel: str
    folder: str
    sha256: dict[str, str]

    def is_pinned(self, name: str, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256[name]

    def faults(self, root: Path) -> list[Path]:
        """The files that are missing or differ from the pin."""
        paths = [root / self.folder / name for name in self.sha256]
        return [p for p in paths if not (p.is_file() and self.is_pinned(p.name, p.read_bytes()))]

    def extract(self, wheel: Path, root: Path) -> None:
        contents = {}
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.namelist():
                folder, _, name = member.rpartition("/")
                if folder.endswith(self.folder_in_wheel) and name in self.sha256:
                    contents[name] = archive.read(member)
        for name in self.sha256:
            if not self.is_pinned(name, contents.get(name, b"")):
                raise InputError(f"{name} in {wheel.name} is not that of {self.release}")
        (root / self.folder).mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (root / self.folder / name).write_bytes(content)


def sources(root: Path = INPUTS) -> list[Source]:
    pin = tomllib.loads((root / "pin.toml").read_text(encoding="utf-8"))
    return [Source(**entry) for entry in pin["source"]]


def verify(root: Path = INPUTS) -> None:
    for source in sources(root):
        for path in source.faults(root):
            raise InputError(f"{path} is not that of {source.release}; run `make headers`")


def obtain(root: Path = INPUTS) -> None:
    for source in sources(root):
        if source.faults(root):
            with tempfile.TemporaryDirectory() as folder:
                # Only text is taken from the wheel, so one platform's serves every machine.
                options = ["--no-deps", "--only-binary=:all:", "--platform=manylinux_2_28_x86_64"]
                pip = [sys.executable, "-m", "pip", "download", "--quiet", *options]
                subprocess.run([*pip, "--dest", folder, source.wheel], check=True)
                source.extract(next(Path(folder).iterdir()), root)
        print(f"{source.release}: {len(source.sha256)} files verified")


if __name__ == "__main__":
    try:
        obtain()
    except (InputError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
