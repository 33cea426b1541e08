"""Finding CANN and its cards, and `npurig doctor`."""

import ctypes
import json
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

import npurig
from npurig.cann import install
from npurig.cann.host import Site, Survey, count_cards, visible_cards
from npurig.cann.install import find_installation
from npurig.cli import main
from npurig.device.backend import BackendOptions
from npurig.doctor.examination import examine
from npurig_emulator.loopback.dispatch import Library
from npurig_emulator.loopback.site import loopback_site
from npurig_emulator.loopback.state import store


@pytest.fixture(autouse=True)
def _empty_system(monkeypatch, tmp_path):
    monkeypatch.setattr(install, "SYSTEM_PREFIX", tmp_path / "system")
    monkeypatch.setattr(install, "DRIVER_RECORD", tmp_path / "ascend_install.info")
    monkeypatch.setenv("NPURIG_LEASE_TIMEOUT", "3")
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "1")


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def test_the_environment_wins_then_home_then_the_newest_of_the_system(tmp_path):
    roots = ["named", "home/Ascend/ascend-toolkit/latest", "system/cann", "system/cann-10.0.0", "system/cann-9.1.0"]
    make(tmp_path, {f"{root}/lib64/libascendcl.so": "" for root in roots})
    environ = {"HOME": str(tmp_path / "home"), "ASCEND_TOOLKIT_HOME": str(tmp_path / "named")}
    for root in roots:
        assert find_installation(environ).root == tmp_path / root
        shutil.rmtree(tmp_path / root)
        environ.pop("ASCEND_TOOLKIT_HOME", None)
    with pytest.raises(npurig.BackendUnavailableError, match=r"looked for lib64/libacl_rt\.so .*system/cann"):
        find_installation(environ)


def test_a_wrong_variable_is_not_passed_over(tmp_path):
    make(tmp_path, {"system/cann/lib64/libacl_rt.so": ""})
    with pytest.raises(npurig.BackendUnavailableError, match="typo, which ASCEND_HOME_PATH names"):
        find_installation({"ASCEND_HOME_PATH": str(tmp_path / "typo")})


def test_versions_driver_packages_and_environment(tmp_path):
    package = "op_api/lib/libcust_opapi.so"
    files = {
        "a/b/cann/lib64/libacl_rt.so": "",
        "a/b/cann/aarch64-linux/ascend_toolkit_install.info": "innerversion=V100\r\nversion=8.1.RC1\r\n",
        "a/b/cann/opp/vendors/config.ini": "\ufeffload_priority=second, first,gone\r\n",
        **{f"{vendor}/{package}": "" for vendor in ("a/b/cann/opp/vendors/first", "a/b/cann/opp/vendors/second", "my")},
        "ascend_install.info": f"Driver_Install_Path_Param={tmp_path}/elsewhere\n",
        "elsewhere/driver/lib64/common/x": "",
        "elsewhere/driver/version.info": "Version=24.1.0\n",
    }
    make(tmp_path, files)
    found = find_installation({"ASCEND_HOME_PATH": str(tmp_path / "a/b/cann")})
    assert (found.version, found.driver_version) == ("8.1.RC1", "24.1.0")
    packages = found.custom_libraries({"ASCEND_CUSTOM_OPP_PATH": f"{tmp_path}/my:"})
    assert [path.parents[2].name for path in packages] == ["my", "second", "first"]
    environment = found.environment(
        {"LD_LIBRARY_PATH": "/x/devlib/:/mine:", "ASCEND_RT_VISIBLE_DEVICES": "1", "K": "v"}
    )
    folders = ["a/b/cann/lib64", "elsewhere/driver/lib64", "elsewhere/driver/lib64/common", "/mine"]
    assert environment["LD_LIBRARY_PATH"].split(":") == [str(tmp_path / each) for each in folders]
    assert (environment["K"], "ASCEND_RT_VISIBLE_DEVICES" in environment) == ("v", False)


@pytest.mark.parametrize(
    ("variable", "files", "cards"),
    [
        (None, [], [(0, 0), (1, 1), (2, 2)]),
        (None, ["davinci10", "davinci4", "davinci5", "davinci_manager"], [(4, 0), (5, 1), (10, 2)]),
        ("2, 0,", ["davinci10", "davinci4", "davinci5"], [(4, 0), (10, 2)]),
    ],
)
def test_physical_and_logical_ids_stay_apart(tmp_path, variable, files, cards):
    make(tmp_path, dict.fromkeys(files, ""))
    assert [(card.physical_id, card.logical_id) for card in visible_cards(variable, 3, tmp_path)] == cards


@pytest.mark.parametrize("files", [["davinci4"], ["davinci2", "davinci4", "davinci5", "davinci7"]])
def test_cards_that_cannot_be_told_apart_are_not_locked_by_a_guess(tmp_path, files):
    make(tmp_path, dict.fromkeys(files, ""))
    with pytest.raises(npurig.BackendUnavailableError, match=f"sees 3 card.* {len(files)} davinciN.*which is which"):
        visible_cards(None, 3, tmp_path)


def test_the_numbers_that_cann_gives_its_cards_name_their_locks(in_process, monkeypatch, tmp_path):
    """A container with four device files, of which another container holds two."""
    make(tmp_path, dict.fromkeys(["davinci2", "davinci4", "davinci5", "davinci7"], ""))
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "2")
    monkeypatch.setattr(
        Library, "aclrtGetPhyDevIdByLogicDevId", lambda _, card, at: store(at, (4, 7)[card], ctypes.c_int32), False
    )
    in_process().close()
    monkeypatch.setattr(Site, "survey", lambda _, installation: count_cards(installation))
    site = replace(loopback_site(BackendOptions()), device_files=tmp_path)
    assert [(card.physical_id, card.logical_id) for card in site.host().cards] == [(4, 0), (7, 1)]


@pytest.mark.parametrize(
    ("variable", "message"),
    [("0,3", "names card 3, and CANN sees 3"), ("0-2", "such as 0,1"), ("", "empty, which hides every card")],
)
def test_a_list_of_cards_that_cann_would_cut_short_is_refused(tmp_path, variable, message):
    with pytest.raises(npurig.BackendUnavailableError, match=message):
        visible_cards(variable, 3, tmp_path)


def test_the_chosen_cards_are_the_ones_that_open(monkeypatch):
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "4")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "1,3")
    monkeypatch.setenv("NPURIG_LOOPBACK_FAULTS", "500000 aclrtMalloc card=0; 500000 aclrtMalloc card=2")
    with npurig.open_devices("loopback", 2) as devices:
        assert [device.tensor([7]).read() for device in devices] == [7, 7]
        assert (devices[0].info.cards, devices[0].info.versions["CANN"]) == (2, "9.3.loopback")


def test_a_card_is_not_chosen_after_a_colon():
    with pytest.raises(npurig.InputError, match="Choose cards with ASCEND_RT_VISIBLE_DEVICES"):
        npurig.open_device("cann:0")


@pytest.mark.parametrize(
    ("version", "faults", "physical_ids"),
    [("9.1", "", (0, 1, 2)), ("8.1", "", ()), ("8.5", "507899 aclrtGetPhyDevIdByLogicDevId", ())],
)
def test_the_survey_reads_the_count_and_the_chip(in_process, monkeypatch, version, faults, physical_ids):
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "3")
    watcher = in_process(version, soc="Ascend910B3", faults=faults)
    watcher.close()
    assert count_cards(watcher.backend._acl.installation) == Survey(3, "Ascend910B3", physical_ids)


def test_the_chip_is_detected(monkeypatch):
    site = loopback_site(BackendOptions())
    monkeypatch.setattr(Site, "survey", lambda *_: Survey(1, "Ascend910B"))
    assert site.host().info.chip.family == "910"
    assert (site.host().info.hardware, Site(site.environ).host().info.hardware) == (False, True)
    monkeypatch.setattr(Site, "survey", lambda *_: Survey(1, "Ascend999"))
    with pytest.raises(npurig.BackendUnavailableError, match="does not know this card's chip"):
        site.host()


def gaps(site):
    return {check.subject: check.detail for check in examine(site) if check.status == "gap"}


def moved_to(root):
    site = loopback_site(BackendOptions())
    return replace(site, environ={**site.environ, "ASCEND_HOME_PATH": str(root)})


def test_doctor_recognises_stub_libraries(copy_of):
    """With no emulator attached, loopback's libraries load and do nothing, as CANN's link-time stubs do."""
    assert "stub library" in gaps(Site({"ASCEND_HOME_PATH": str(copy_of())}))["cards"]


def test_doctor_says_what_to_do_about_each_gap(copy_of):
    root = copy_of()
    shutil.rmtree(root.parent / "driver")
    shutil.rmtree(root / "tools/bisheng_compiler")
    for name in ("libopapi_nn.so", "libopapi.so", "libacl_rtc.so"):
        (root / "lib64" / name).unlink()
    make(root, {"include/acl/acl.h": "typedef long aclError;"})
    found = gaps(Site({"ASCEND_HOME_PATH": str(root)}))
    assert list(found) == ["driver", "operators", "compiler", "ABI", "cards"]
    assert all("install" in found[subject].lower() for subject in ("driver", "operators", "compiler", "cards"))
    assert "aclError is not passed as c_int" in found["ABI"]


@pytest.mark.parametrize(
    ("variable", "value", "subject", "message"),
    [
        ("CARDS", "0", "cards", "sees no card"),
        ("FAULTS", "507008 aclInit", "cards", "npu-smi info"),
        ("FAULTS", "507054 aclnnAdd", "card 0", "retired"),
        ("FAULTS", "576000 aclrtcCompileProg", "kernels", "internal compiler error"),
    ],
)
def test_doctor_finds_what_does_not_run(monkeypatch, variable, value, subject, message):
    monkeypatch.setenv(f"NPURIG_LOOPBACK_{variable}", value)
    found = gaps(loopback_site(BackendOptions()))
    assert list(found) == [subject]
    assert message in found[subject]


def test_doctor_on_a_healthy_host(copy_of):
    root = copy_of("9.3")
    make(root, {"include/acl/acl.h": "typedef int aclError;", "opp/vendors/config.ini": "load_priority=mine"})
    (root / "opp/vendors/mine/op_api/lib").mkdir(parents=True)
    shutil.copy(root / "lib64/libopapi_nn.so", root / "opp/vendors/mine/op_api/lib/libcust_opapi.so")
    checks = list(examine(moved_to(root)))
    assert {check.status for check in checks} == {"ok"}
    subjects = ["CANN", "driver", "operators", "custom operators", "compiler", "ABI", "cards", "card 0"]
    subjects += ["kernels", "hash tables"]
    assert [check.subject for check in checks] == subjects


def test_doctor_asks_no_operator_of_a_chip_that_runs_models_only():
    assert gaps(loopback_site(BackendOptions(soc="Ascend910A"))) == {}


def test_doctor_with_no_cann_is_content_unless_it_was_asked_for(monkeypatch, tmp_path):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    result = CliRunner().invoke(main, ["doctor", "--json"])
    statuses = {check["subject"]: check["status"] for check in json.loads(result.output)}
    assert (result.exit_code, statuses) == (0, {"emulator": "ok", "loopback": "ok", "CANN": "note"})
    result = CliRunner().invoke(main, ["doctor", "--device", "CANN"])
    assert (result.exit_code, result.output.split()[:2]) == (1, ["gap", "CANN"])
