"""Finding CANN on this host, and the environment that its `set_env.sh` would set."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from npurig.device.errors import BackendUnavailableError

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"
SYSTEM_PREFIX = Path("/usr/local/Ascend")
DRIVER_RECORD = Path("/etc/ascend_install.info")

_ROOT_VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME")
_RUNTIME_LIBRARIES = ("libacl_rt.so", "libascendcl.so")
_TOOL_FOLDERS = ("bin", "compiler/ccec_compiler/bin", "tools/bisheng_compiler/bin", "tools/ccec_compiler/bin")
_TBE = "opp/built-in/op_impl/ai_core/tbe"
_LIBRARY_FOLDERS = (
    "lib64",
    "lib64/plugin/opskernel",
    "lib64/plugin/nnengine",
    f"{_TBE}/op_tiling/lib/linux/{platform.machine()}",
    "tools/aml/lib64",
    "tools/aml/lib64/plugin",
)


@dataclass(frozen=True)
class Installation:
    root: Path
    version: str
    driver: Path | None
    driver_version: str
    simulator: Path | None = None
    """The folder of the simulator's libraries, if they take the place of the runtime and the driver."""
    links: Path | None = None
    """A folder in which they have the names of those two."""

    @property
    def libraries(self) -> Path:
        return self.root / "lib64"

    def operator_libraries(self) -> list[Path]:
        """CANN's own operators. The split libraries must not share a process with the single one that they replace."""
        split = sorted(self.libraries.glob("libopapi_*.so"))
        return split or [*self.libraries.glob("libopapi.so"), *sorted(self.libraries.glob("libaclnn_*.so"))]

    def custom_libraries(self, environ: Mapping[str, str]) -> list[Path]:
        """Custom operator packages, the one that wins first."""
        vendors = self.root / "opp/vendors"
        installed = read_setting([vendors / "config.ini"], "load_priority").split(",")
        packages = [*map(Path, _entries(environ, "ASCEND_CUSTOM_OPP_PATH")), *(vendors / n.strip() for n in installed)]
        return [path for package in packages for path in package.glob("op_api/lib/libcust_opapi.so")]

    def tool(self, *names: str) -> Path | None:
        paths = (self.root / folder / name for name in names for folder in _TOOL_FOLDERS)
        return next(filter(Path.is_file, paths), None)

    def environment(self, environ: Mapping[str, str]) -> dict[str, str]:
        """For a new process, since the loader reads its path only at the start.

        Cards are chosen by id and not by hiding the others, which CANN does not support together with profiling.
        """
        libraries = [folder for folder in (self.links, self.simulator) if folder is not None]
        libraries += [self.root / each for each in _LIBRARY_FOLDERS]
        if self.driver is not None:
            libraries += [self.driver / each for each in ("lib64", "lib64/common", "lib64/driver")]
        # With no driver in sight, set_env.sh adds link-time stubs, which load well and do nothing.
        inherited = [each for each in _entries(environ, "LD_LIBRARY_PATH") if "devlib" not in Path(each).parts]
        return {
            "ASCEND_LOG_DEVICE_FLUSH_TIMEOUT": "0",  # or every worker takes two seconds to end
            **{name: value for name, value in environ.items() if name != VISIBLE_DEVICES},
            **dict.fromkeys((*_ROOT_VARIABLES, "ASCEND_AICPU_PATH"), str(self.root)),
            "ASCEND_OPP_PATH": str(self.root / "opp"),
            "TOOLCHAIN_HOME": str(self.root / "toolkit"),
            "LD_LIBRARY_PATH": _joined(libraries, inherited),
            "PATH": _joined((self.root / each for each in _TOOL_FOLDERS), _entries(environ, "PATH")),
            "PYTHONPATH": _joined(
                [self.root / "python/site-packages", self.root / _TBE], _entries(environ, "PYTHONPATH")
            ),
        }


def find_installation(environ: Mapping[str, str]) -> Installation:
    """The one that the environment names, or else the first in the usual places."""
    variable = next((name for name in _ROOT_VARIABLES if environ.get(name)), None)
    roots = [Path(environ[variable]).absolute()] if variable else _usual_roots(environ)
    for root in roots:
        if any((root / "lib64" / name).exists() for name in _RUNTIME_LIBRARIES):
            return _describe(root)
    where = f"{roots[0]}, which {variable} names" if variable else ", ".join(map(str, roots))
    raise BackendUnavailableError(
        f"CANN was not found: looked for lib64/{' or lib64/'.join(_RUNTIME_LIBRARIES)} in {where}. "
        "Install the CANN toolkit, or set ASCEND_HOME_PATH to the folder that holds its lib64"
    )


def _usual_roots(environ: Mapping[str, str]) -> list[Path]:
    roots = []
    for prefix in (Path(environ.get("HOME", "/")) / "Ascend", SYSTEM_PREFIX):
        versioned = sorted(prefix.glob("cann-*"), key=lambda path: [*map(int, re.findall(r"\d+", path.name))])
        roots += [prefix / "cann", prefix / "ascend-toolkit/latest", prefix / "nnrt/latest", *reversed(versioned)]
    return roots


def _describe(root: Path) -> Installation:
    records = [*root.glob("*-linux/ascend_*_install.info"), root / "share/info/runtime/version.info"]
    recorded = read_setting([DRIVER_RECORD], "Driver_Install_Path_Param")
    prefixes = [*root.parents[:2], *([Path(recorded)] if recorded else []), SYSTEM_PREFIX]
    driver = next((prefix / "driver" for prefix in prefixes if os.access(prefix / "driver/lib64", os.X_OK)), None)
    driver_version = read_setting([driver / "version.info"] if driver else [], "version")
    return Installation(root, read_setting(records, "version") or "unknown", driver, driver_version or "unknown")


def read_setting(files: Iterable[Path], key: str) -> str:
    """The first value of `key` in these files of `key=value` lines."""
    texts = (file.read_text("utf-8-sig", errors="replace") for file in files if os.access(file, os.R_OK))
    found = re.search(rf"^\s*{key}\s*=(.*)", "\n".join(texts), re.IGNORECASE | re.MULTILINE)
    return found[1].strip() if found else ""


def _entries(environ: Mapping[str, str], variable: str) -> list[str]:
    return [entry for entry in environ.get(variable, "").split(os.pathsep) if entry]


def _joined(folders: Iterable[Path], inherited: list[str]) -> str:
    return os.pathsep.join(dict.fromkeys([*(str(folder) for folder in folders if folder.is_dir()), *inherited]))
