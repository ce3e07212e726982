"""Every Python example in the manual runs."""

import doctest
import re
from pathlib import Path

import pytest
import torch

import torch_gradops as tg

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if "```python" in page.read_text()
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    request.addfinalizer(lambda: tg.accelerate(enabled=False))
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(example, names)
    assert "tg" in names


PUBLIC = [getattr(home, name) for home in (tg, tg.nn) for name in home.__all__]


@pytest.mark.parametrize(
    "function",
    [tg.Lattice.to, *(x for x in PUBLIC if ">>>" in str(x.__doc__))],
    ids=lambda x: x.__name__,
)
def test_docstring_examples_run(function):
    (examples,) = doctest.DocTestFinder().find(function, globs={"tg": tg, "torch": torch})
    failed, tried = doctest.DocTestRunner().run(examples)
    assert tried > failed == 0
