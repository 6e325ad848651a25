"""`doctor --test`: on the null GPU, and on a stand-in for hip-python whose copies can be broken."""

import subprocess
from pathlib import Path

import pytest

from hipscope.tracer.agent import doctor
from hipscope.tracer.agent.probe import Device, Probe
from hipscope.tracer.agent.trials import copies, settings
from tests.nullgpu.rig import HIPSCOPE


def by_subject(diagnoses):
    return {each.subject: each for each in diagnoses}


@pytest.fixture
def try_copies(monkeypatch):
    """With two GPUs, and a defect that tests/support/broken_hip/hip.py knows."""

    def run(defect):
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support/broken_hip"))
        monkeypatch.setenv("DEFECT", defect)
        monkeypatch.setattr(copies, "probe", lambda: Probe(devices=(Device("one"), Device("two"))))
        return by_subject(copies.try_copies())

    return run


@pytest.mark.parametrize(
    ("defect", "said"),
    [
        ("drops direct writes", "GPU 1 to GPU 0 with peer access (1,0"),
        ("flips a late byte", "GPU 0 to GPU 1 (1 of 4,194,307 bytes were wrong)"),
        ("refuses", "GPU 0 to GPU 1 (hipMemcpyPeer returned hipErrorInvalidValue)"),
        ("crashes", "GPU 0 to GPU 1 (the test crashed"),
    ],
)
def test_a_broken_peer_copy_is_named(try_copies, defect, said):
    found = try_copies(defect)
    assert (found["Host copies"].works, found["Peer copies"].works) == (True, False)
    assert said in found["Peer copies"].detail
    assert "iommu=pt" in found["Peer copies"].detail


def test_a_copy_that_hangs_is_placed_and_given_up(try_copies, monkeypatch):
    monkeypatch.setattr(copies, "TIMEOUT_S", 3)
    found = try_copies("hangs")
    assert "GPU 0 to pageable memory (no answer in 3 s" in found["Host copies"].detail
    assert (found["Host copies"].works, found["Peer copies"].works) == (False, None)


def test_a_machine_that_cannot_be_tested_does_not_pass(hipscope, monkeypatch):
    monkeypatch.setattr(copies, "probe", lambda: Probe("Install it."))
    monkeypatch.setattr(doctor, "diagnose", list)
    result = hipscope("doctor", "--test")
    assert result.status == 1
    assert "Not tested" in result.out


@pytest.fixture
def two_radeons(tmp_path, monkeypatch):
    files = {"class/kfd/kfd/topology/nodes/0/properties": "cpu_cores_count 16\ngfx_target_version 0\n"}
    for node in (1, 2):
        files |= {
            f"class/kfd/kfd/topology/nodes/{node}/properties": (
                f"gfx_target_version 110001\ndrm_render_minor {127 + node}\nfw_version 2460\nsdma_fw_version 24\n"
            ),
            f"class/drm/renderD{127 + node}/device/fw_version/mes_fw_version": "0x00000083\n",
            f"class/drm/renderD{127 + node}/device/iommu_group/type": "DMA-FQ\n",
        }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(settings, "SYSFS", tmp_path)


@pytest.mark.usefixtures("two_radeons")
@pytest.mark.parametrize(("override", "works"), [("11.0.0", None), ("10.3.0", False), ("junk", None)])
def test_settings_are_read_from_the_driver(monkeypatch, override, works):
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", override)
    found = by_subject(settings.read_settings())
    assert found["IOMMU"].detail.startswith("Translated. ")
    assert found["Firmware"].detail.startswith("gfx1101: MES 0x83, MEC 0x99c, SDMA 0x18; Linux ")
    assert f"HSA_OVERRIDE_GFX_VERSION={override}" in found["Overrides"].detail
    assert found["Overrides"].works is works


@pytest.mark.nullgpu
def test_copies_between_two_gpus_arrive_and_the_planted_race_is_found(nullgpu):
    pytest.importorskip("hip")
    variables = nullgpu.variables(devices=2) | nullgpu.python_variables
    out = subprocess.check_output([nullgpu.python, HIPSCOPE, "doctor", "--test"], env=variables, text=True)
    assert "Peer copies        yes  Every byte arrived, between 2 GPUs" in out
    assert [line[:22].split() for line in out.splitlines()[-3:]] == [
        ["Planted", "race", "yes"],
        ["Layer", "library", "yes"],
        ["Layer", "gpu", "yes"],
    ]
