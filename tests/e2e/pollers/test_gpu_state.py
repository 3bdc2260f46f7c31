"""The real pynvml over a double of NVML."""

import os
import signal
import sys

import psutil
import pytest

from tests.support.commands import LIVEPROF, Recording, liveprof, patched_liveprof
from tests.support.files import exported, output_of, report_so_far, rows_of
from tests.support.system.gpu_doubles import needs_compilers, needs_host_pids, uuid_of
from tests.support.target import Target
from tests.support.terminal import Terminal
from tests.support.waiting import until

pytestmark = needs_compilers
GIB = 1 << 30
NOT_SUPPORTED, NO_PERMISSION, GPU_IS_LOST, HANG = 3, 4, 15, -1


@pytest.fixture
def target(start, driver):
    target = start("on_gpu", driver.libraries, "none")
    target("use", 0)
    return target


def by_label(report):
    return {gpu["label"]: gpu for gpu in report["gpus"]}


def readings(target, driver, condition=lambda gpus: True, **options):
    def is_ready(report):
        gpus = by_label(report)
        return "7.2" in gpus and gpus["5"]["utilization"] and condition(gpus)

    with Recording(target.pid, env=driver.env, **options) as recording:
        return by_label(recording.until(is_ready))


def test_every_figure_in_its_unit_with_the_targets_gpu_first(target, driver, tmp_path):
    with Recording(target.pid, env=driver.env) as recording:
        recording.until(lambda r: sum(bool(g["latest"]["sm_activity"]) for g in r["gpus"]) == 9)
        recording.stop()
        rows = rows_of(exported(recording.path, "gpu-csv", tmp_path).read_text())
        output_of("export", recording.path, "--format", "session-csv", "-o", tmp_path)
    gpus = by_label(recording.report)
    assert list(gpus) == ["3", "0", "1", "2", "4", "5", "6", "7", "7.0", "7.2"]
    ours, latest = gpus["3"], {label: gpu["latest"] for label, gpu in gpus.items()}
    assert (ours["uuid"], ours["cuda_names"], ours["is_target"]) == (uuid_of(3), ["cuda:0"], True)
    assert (ours["utilization"], ours["memory_used"], latest["3"]["watts"]) == (
        0.45,
        30 * GIB,
        250.5,
    )
    assert [latest["3"][f"{n}_activity"] for n in ("sm", "tensor", "dram")] == [0.6, 0.3, 0.45]
    assert (latest["3"]["temperature"], latest["3"]["memory_temperature"]) == (55, 55)
    assert (latest["0"]["throttles"], latest["6"]["throttles"]) == ([], ["power cap", "heat"])
    assert (gpus["0"]["utilization"], latest["0"]["sm_activity"], latest["0"]["fan"]) == (
        0,
        None,
        None,
    )
    assert (latest["2"]["pcie_sent"], latest["3"]["pcie_received"]) == (1024_000, 2048_000)
    assert latest["1"]["pcie_sent"] == pytest.approx(1e9, rel=0.5)
    assert (gpus["7"]["utilization"], gpus["7"]["memory_used"]) == (None, None)
    assert (gpus["7.2"]["memory_total"], latest["7.2"]["sm_activity"]) == (10 * GIB, 0.6)

    row = next(row for row in rows if row["gpu_id"] == "3")
    assert (row["gpu_utilization__pct"], row["power_draw__W"], row["fan_speed__pct"]) == (
        "45",
        "250.5",
        "",
    )
    assert (len(row), list(row)[:3]) == (15, ["gpu_id", "timestamp", "gpu_clock__MHz"])
    (session,) = rows_of((tmp_path / "session_properties.csv").read_text())
    assert (session["nvidia_driver_version"], session["nvidia_device_count"]) == ("570.86.15", "8")
    assert f'"pci_device_id": {0x233010DE}' in session["gpu_properties"]


def test_an_older_driver_gives_what_it_has(target, driver):
    driver.env["LD_LIBRARY_PATH"] += "/old"
    gpu = readings(target, driver)["6"]
    assert (gpu["memory_used"], gpu["latest"]["temperature"]) == (61 * GIB, 70)
    assert (gpu["throttled"], gpu["latest"]["sm_activity"]) == (1, None)


def test_each_field_and_each_gpu_fails_alone(target, driver):
    driver["0.PowerUsage"], driver["0.MemoryInfo"] = NO_PERMISSION, NOT_SUPPORTED
    driver["1.all"], driver["2.Temperature"], driver["4.Handle"] = GPU_IS_LOST, HANG, NO_PERMISSION
    gpus = readings(target, driver, lambda gpus: "2" in gpus)
    first = gpus["0"]
    assert (first["power_watts"], first["memory_used"], first["latest"]["temperature"]) == (
        None,
        None,
        40,
    )
    assert (gpus["1"]["problem"], gpus["1"]["utilization"]) == ("it has fallen off the bus", None)
    assert (gpus["2"]["problem"], gpus["3"]["problem"]) == ("the driver does not answer", None)
    assert "cannot open it" in gpus["4"]["problem"]


@pytest.mark.parametrize(
    ("code", "reason", "is_a_notice"),
    [(18, "differ in version", True), (9, "no NVIDIA driver", False), (HANG, None, False)],
)
def test_without_nvml_all_else_works(target, driver, code, reason, is_a_notice):
    driver["Init"] = code
    with Recording(target.pid, env=driver.env) as recording:
        report = recording.until(
            lambda r: r["threads"] and (r["host"]["gpu_problem"] or not reason)
        )
    assert reason in report["host"]["gpu_problem"] if reason else report["gpus"] == []
    assert ("state of the GPUs" in str(report["processes"][0]["notices"])) == is_a_notice


@needs_host_pids
def test_who_is_on_a_gpu(target, driver):
    driver["users"] = (
        f"3 {target.pid} {GIB} 40\n3 {os.getpid()} {2**64 - 1} 0\n5 {os.getpid()} {2**63} 0\n"
    )
    gpus = readings(target, driver)
    ours, other = gpus["3"]["users"]
    assert (ours["is_target"], ours["memory"], ours["utilization"]) == (True, GIB, 0.4)
    assert (other["is_target"], other["memory"], other["utilization"]) == (False, None, 0)
    assert psutil.Process().name() in other["name"]
    assert (gpus["5"]["users"][0]["memory"], gpus["5"]["is_target"]) == (None, False)


def test_a_pid_that_cannot_exist_is_dropped(target, driver):
    driver["users"] = f"5 0 {GIB} 0\n5 {2**32 - 1} {GIB} 0\n5 {os.getpid()} {GIB} 0\n"
    assert [user["host_pid"] for user in readings(target, driver)["5"]["users"]] == [os.getpid()]


def test_any_exception_of_the_bindings_costs_only_its_own_field(target, driver):
    broken = patched_liveprof("import pynvml\npynvml.nvmlDeviceGetPowerUsage = lambda _: 1 / 0")
    latest = readings(target, driver, command=broken)["3"]["latest"]
    assert (latest["watts"], latest["temperature"]) == (None, 55)


@pytest.mark.skipif(os.geteuid() != 0, reason="a PID namespace needs root")
def test_a_host_pid_never_gives_an_owner_in_a_container(driver, tmp_path):
    driver["users"] = "".join(f"5 {pid} {GIB} 40\n" for pid in range(1, 12))
    container = ("unshare", "--pid", "--fork", "--mount-proc", "--kill-child")
    prefix = (*container, *LIVEPROF, "run", "-o", tmp_path / "run.mcap", "--")
    with Target("on_gpu", driver.libraries, "none", prefix=prefix, env=driver.env) as target:
        gpu = until(lambda: by_label(report_so_far(tmp_path / "run.mcap")).get("5"))
    assert target.own_pid in [user["host_pid"] for user in gpu["users"]]
    assert {(user["pid"], user["name"], user["is_target"]) for user in gpu["users"]} == {
        (None,) * 3
    }
    assert not gpu["is_target"]


@pytest.mark.skipif(os.geteuid() != 0, reason="a PID namespace needs root")
def test_in_a_container_a_pid_that_has_the_gpu_open_is_trusted(driver, tmp_path):
    driver["users"] = "".join(f"5 {pid} {GIB} 40\n" for pid in range(1, 16))
    (dev := tmp_path / "dev").mkdir()
    own_dev = f'mount --rbind /dev {dev}; mount -t tmpfs none /dev; ln -s {dev}/* /dev; exec "$@"'
    container = (
        "unshare",
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
        "sh",
        "-c",
        own_dev,
        "-",
    )
    with_gpu = ("sh", "-c", 'rm -f /dev/nvidia5; exec "$@" 9>/dev/nvidia5', "-")
    prefix = (*container, *LIVEPROF, "run", "-o", tmp_path / "run.mcap", "--", *with_gpu)
    with Target("on_gpu", driver.libraries, "none", prefix=prefix, env=driver.env) as target:
        gpu = until(
            lambda: (
                (g := by_label(report_so_far(tmp_path / "run.mcap")).get("5"))
                and g["is_target"]
                and g
            )
        )
    assert [user["pid"] for user in gpu["users"] if user["pid"]] == [target.own_pid]


def test_samples_that_match_no_process_leave_its_share_unknown(target, driver):
    driver["users"], driver["3.sampled"] = f"3 {target.pid} {GIB} 40\n", 4000000
    assert readings(target, driver)["3"]["users"][0]["utilization"] is None


def test_bindings_that_do_not_fit_the_driver_cost_only_the_list_of_users(target, driver):
    missing = "def fail(_): raise pynvml.NVMLLibraryMismatchError('no v3')"
    code = f"import pynvml\n{missing}\npynvml.nvmlDeviceGetComputeRunningProcesses = fail"
    gpu = readings(target, driver, command=patched_liveprof(code))["3"]
    assert (gpu["problem"], gpu["latest"]["processes"], gpu["utilization"]) == (None, None, 0.45)


def test_eight_gpus_fit_a_small_screen(target, driver):
    with Terminal(*LIVEPROF, "attach", target.pid, size=(80, 24), env=driver.env) as terminal:
        terminal.shows("3*", "GPU ")
        terminal.press("h")
        screen = terminal.shows("Processes on GPUs", "power cap")
    assert screen.count("H100") == 8


def locking_run(driver, **env):
    prefix = (*LIVEPROF, "run", "--no-ui", "--lock-clocks", "--")
    return Target("plain", prefix=prefix, env=driver.env | {"CUDA_VISIBLE_DEVICES": "3,2"} | env)


@pytest.mark.parametrize("end", ["exit", "kill", "kill the keeper"])
def test_locked_clocks_are_unlocked_on_every_way_out(driver, end):
    with locking_run(driver) as target:
        assert driver.clocks == {2: 1980, 3: 1980}
        children = psutil.Process(target.pid).children()
        (keeper,) = (each for each in children if "clock_keeper" in str(each.cmdline()))
        if end != "exit":
            os.kill(target.pid if end == "kill" else keeper.pid, signal.SIGKILL)
        target.finish()
    until(lambda: driver.clocks == {})


def test_record_locks_only_the_targets_gpu_and_only_when_asked(target, driver):
    with Recording(target.pid, env=driver.env):
        assert driver.clocks == {}
    with Recording(target.pid, "--lock-clocks", env=driver.env):
        assert driver.clocks == {3: 1980}
    assert driver.clocks == {}


@pytest.mark.parametrize(
    ("fault", "visible", "message"),
    [
        ("2.Set", "3,2", "that takes root"),
        ("nothing", None, "name the program's in CUDA_VISIBLE_DEVICES"),
    ],
)
def test_clocks_that_cannot_be_locked_stop_the_run(driver, fault, visible, message):
    driver[fault] = NO_PERMISSION
    driver.env.pop("CUDA_VISIBLE_DEVICES", None)
    env = driver.env | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    finished = liveprof("run", "--lock-clocks", "--", sys.executable, "-c", "print(1)", env=env)
    assert (finished.returncode, finished.stdout, driver.clocks) == (1, "", {})
    assert message in finished.stderr
