"""The tutorial's own text is what runs."""

import re
from pathlib import Path

import numpy as np
import pytest

import npurig

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCKS = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL)))  # the first in each language


def follow(folder, kernel=BLOCKS["cpp"], test=BLOCKS["python"]):
    (folder / "double.asc").write_text(kernel + "// 注释\n", "gbk")
    names = {"__file__": str(folder / "test_double.py")}
    exec(test, names)
    with npurig.open_device("emulator", soc="910B") as device:
        names["test_twice"](device, np.random.default_rng(0))


def test_it_passes_and_then_gives_the_finding_that_is_shown(tmp_path):
    follow(tmp_path)
    lines = BLOCKS["cpp"].split("\n")
    lines[11] = ""
    with pytest.raises(npurig.Finding) as caught:
        follow(tmp_path, "\n".join(lines))
    assert str(caught.value) == BLOCKS["text"].strip()


@pytest.mark.parametrize(("old", "new", "kind"), re.findall(r"\| `(.*)` to `(.*)` \| `(.*)` \|", PAGE))
def test_each_other_mistake(tmp_path, old, new, kind):
    with pytest.raises(npurig.Finding, match=f": {kind}: "):
        follow(tmp_path, BLOCKS["cpp"].replace(old, new), BLOCKS["python"].replace(old, new))
