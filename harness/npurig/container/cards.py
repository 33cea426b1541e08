"""Giving a container the host's cards and driver, as Huawei's install guide does: with no privileges."""

from __future__ import annotations

from pathlib import Path

from npurig.cann.host import device_file_numbers, visible_cards
from npurig.cann.install import DRIVER_RECORD, SYSTEM_PREFIX, VISIBLE_DEVICES, read_setting
from npurig.container.job import Job, Share
from npurig.device.errors import BackendUnavailableError
from npurig.runtime.worker.settings import lock_folder

_MANAGER = Path("/dev/davinci_manager")
_SHARED_DEVICES = (_MANAGER, Path("/dev/devmm_svm"), Path("/dev/hisi_hdc"))
_DEVICE_FOLDERS = (Path("/dev/ummu"), Path("/dev/uburma"))  # a 950's
_TOOLS = (Path("/usr/local/dcmi"), Path("/usr/local/bin/npu-smi"), Path("/usr/local/sbin/npu-smi"))


def give_cards(job: Job, chosen: str | None, root: Path = Path("/")) -> None:
    """`chosen` is as in ASCEND_RT_VISIBLE_DEVICES on the host, whose files lie below `root`."""

    def on_host(path: Path) -> Path:
        return root / path.relative_to("/")

    count = len(device_file_numbers(root / "dev"))
    if not count or not on_host(_MANAGER).exists():
        raise BackendUnavailableError(
            f"this host has no {_MANAGER if count else '/dev/davinciN'} to give to the container. "
            "Install the NPU driver, and check that `npu-smi info` works"
        )
    driver = Path(read_setting([on_host(DRIVER_RECORD)], "Driver_Install_Path_Param") or SYSTEM_PREFIX) / "driver"
    if not on_host(driver / "lib64").is_dir():
        raise BackendUnavailableError(f"the driver's libraries are not in {driver / 'lib64'}; see {DRIVER_RECORD}")

    # Each card keeps its file's name, from which the backend in the container learns the number for its lock.
    job.cards = list(visible_cards(chosen, count, root / "dev"))
    devices = [*(Path(f"/dev/davinci{card.physical_id}") for card in job.cards), *_SHARED_DEVICES]
    for folder in _DEVICE_FOLDERS:
        devices += [folder, *("/" / node.relative_to(root) for node in sorted(on_host(folder).rglob("*")))]
    job.devices |= {path: on_host(path) for path in devices if on_host(path).exists() and not on_host(path).is_dir()}
    files = [driver / "lib64", driver / "version.info", DRIVER_RECORD, *_TOOLS]
    job.shares |= {path: Share(on_host(path)) for path in files if on_host(path).exists()}

    # CANN numbers them from 0 again. Naming all overrides a profile's `cards`, and fails the run if CANN sees fewer,
    # when the backend could not tell which is which.
    job.environment[VISIBLE_DEVICES] = ",".join(map(str, range(len(job.cards))))
    locks = lock_folder().resolve()
    job.shares[locks] = Share(locks, writable=True)
    job.environment["NPURIG_LOCK_DIR"] = str(locks)
