import os

import pytest


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The current folder, in an environment with no settings of npurig's or CANN's but a private lock folder."""
    for name in [name for name in os.environ if name.startswith(("NPURIG_", "ASCEND_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NPURIG_LOCK_DIR", str(tmp_path / "locks"))
    folder = tmp_path / "work 目录"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def npu_host(tmp_path):
    """The files of a host with the cards 2, 4 and 10, and a driver that is not in the usual place."""
    root = tmp_path / "host"
    for name in ("dev", "etc", "srv/hw/driver/lib64", "usr/local/bin"):
        (root / name).mkdir(parents=True)
    for name in ("davinci2", "davinci4", "davinci10", "davinci_manager", "devmm_svm", "hisi_hdc"):
        (root / "dev" / name).touch()
    (root / "etc/ascend_install.info").write_text("UserName=HwHiAiUser\nDriver_Install_Path_Param=/srv/hw\n")
    (root / "srv/hw/driver/version.info").write_text("Version=25.2.0\n")
    (root / "usr/local/bin/npu-smi").touch()
    return root
