"""Loopback's libraries, laid out as a toolkit with a simulator and no driver."""

import ctypes
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from npurig.cann import backend as cann_backend
from npurig.cann import host
from npurig.cann.install import find_installation
from npurig_emulator.loopback import settings as loopback_settings
from npurig_emulator.loopback import worker
from npurig_emulator.loopback.build import CORE, installation_root
from npurig_emulator.loopback.dispatch import Library

CHIP_FOLDERS = {
    "tools/simulator/dav_3510/lib": "Ascend950PR_9599",
    "tools/simulator/Ascend910B3/lib": "Ascend910B3",
    f"{os.uname().machine}-linux/simulator/dav_2201/lib": "Ascend910B1",
}
_LOOPBACK = installation_root("9.1")


def compile_library(path, source, *linked):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-", "-xnone"]
    subprocess.run([*command, "-Wl,--no-as-needed", *linked], input=source, text=True, check=True)


def build(root):
    shutil.copytree(_LOOPBACK, root)
    lib64 = root / "lib64"
    compile_library(lib64 / "libruntime.so", 'const char *chip(void) { return "a card"; }')
    compile_library(root / "devlib/libascend_hal.so", "")
    # ACL's functions move to a library of another name, so that one which links the runtime can have theirs.
    acl, functions = lib64 / "libacl_rt.so", lib64 / "libacl_fn.so"
    functions.write_bytes(acl.read_bytes().replace(acl.name.encode(), functions.name.encode()))
    compile_library(acl, "", lib64 / "libruntime.so", root / "devlib/libascend_hal.so", functions)
    for name, soc in CHIP_FOLDERS.items():
        driver = root / name / "libnpu_drv_camodel.so"
        compile_library(driver, "")
        compile_library(root / name / "libruntime_camodel.so", f'const char *chip(void) {{ return "{soc}"; }}', driver)
        shutil.copy(_LOOPBACK.parent / CORE, root / name)
    site_packages = root / "python/site-packages"
    site_packages.mkdir(parents=True, exist_ok=True)
    shutil.copy(__file__, site_packages)
    (site_packages / "sitecustomize.py").write_text("import stand_in_toolkit\nstand_in_toolkit.attach_emulator()\n")
    return root


def attach_emulator():
    """In a worker: put the emulator below the C functions, as the chip that the runtime which was loaded names."""
    count_cards = host.count_cards

    def start_model():
        chip = ctypes.CDLL("libruntime.so", os.RTLD_NOLOAD).chip
        chip.restype = ctypes.c_char_p
        os.environ.update({loopback_settings.SOC: chip().decode(), "NPURIG_LOOPBACK_CARDS": "1"})
        Path(os.environ["CAMODEL_LOG_PATH"] + "core0.dump").write_text(os.environ["NPURIG_TIMEOUT"])

    def survey(installation):
        start_model()
        Library(os.environ).attach()
        return count_cards(installation)

    def backend(card, settings):
        start_model()
        driver = find_installation({"ASCEND_HOME_PATH": str(_LOOPBACK)}).driver
        return worker.Watcher(card, replace(settings, installation=replace(settings.installation, driver=driver)))

    host.count_cards, cann_backend.CannBackend = survey, backend
