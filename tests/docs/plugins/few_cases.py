"""Where the manual runs a shipped suite, one case of each file shows that the command works."""

import pytest


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    firsts = {item.path: item for item in reversed(items)}
    items[:] = [
        item
        for item in items
        if "npurig_suites" not in item.path.parts or (item is firsts[item.path] and "tensorflow" not in item.path.name)
    ]
