"""The examples check themselves, and the manual's code runs."""

import re

import pytest

from support import ROOT, python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(example):
    assert "matches NumPy" in python(example).stdout


@pytest.mark.any_driver
@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda path: path.stem)
def test_the_code_of_a_page_runs_from_top_to_bottom(page, tmp_path):
    (tmp_path / "page.py").write_text(code_of(page), encoding="utf-8")
    assert "Traceback" not in python("-W", "error", "page.py", cwd=tmp_path).stderr
