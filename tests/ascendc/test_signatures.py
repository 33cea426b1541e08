"""A library signature is parsed only when it is used, so this reads them all."""

import importlib
import pkgutil

from npurig_emulator.ascendc import library
from npurig_emulator.ascendc.front.syntax import bare, declared_name, function_declarator
from npurig_emulator.ascendc.library.binding import _parsed, _subject


def test_every_signature_parses_and_is_filed_under_its_name():
    modules = [each.name for each in pkgutil.iter_modules(library.__path__) if not each.name.startswith("_")]
    tables = [importlib.import_module(f"{library.__name__}.{name}").LIBRARY._calls for name in modules]
    calls = [(name, call) for table in tables for owner in table.values() for name in owner for call in owner[name]]
    assert calls
    for name, call in calls:
        assert bare(declared_name(function_declarator(_subject(_parsed(call.signature + " {}"))[0]))) == name
