"""Check Dask and torchrun between two hosts that share only a network and one folder of captures.

    sudo .venv/bin/python -m tools.check_hosts [CHECK...]

The hosts are network namespaces, joined by a veth pair. Each has its own name, working folder, home and
temporary folder, and its own name resolves to a loopback address, as on Debian and Ubuntu. It needs Linux,
root and iproute2, and takes about ten minutes.
"""

import argparse
import gzip
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from rfgrn.grn.shipped import SHIPPED

ADDRESSES = {"head": "192.0.2.1", "node": "192.0.2.2"}  # set aside for examples; no route leaves the pair
PATIENCE_S = 300

# The host's own folder takes the place of the one that holds both. The mounts end with the command.
ENTER = """
root=$1 name=$2; shift 2
hostname "$name"
mount --bind "$root/$name/hosts" /etc/hosts
mount -t tmpfs none /dev/shm
mount --bind "$root/shared" "$root/$name/shared"
mount --rbind "$root/$name" "$root"
cd "$root/$name-work"
exec "$@"
"""
GENERATE = "rfgrn generate --out set.npz --classes BPSK,CPFSK,QAM16 --frames 60 --snr 4,16 --length 32"
TRAIN = "rfgrn train set.npz --out grn.safetensors --recipe quick --epochs"
SWEEP = "rfgrn sweep set.npz --recipe quick --epochs 2 --attack fgsm --psr -20 --certify-frames 0"


@dataclass(frozen=True)
class Host:
    """One namespace. `running` ends the commands that were started in it."""

    root: Path
    name: str
    running: ExitStack

    @property
    def namespace(self) -> str:
        return f"rfgrn-{os.getpid()}-{self.name}"

    @property
    def work(self) -> Path:
        return self.root / self.name / f"{self.name}-work"

    def start(self, command: str) -> Job:
        """Start a Python module and its arguments."""
        output, log = (Path(tempfile.mkstemp(dir=self.root)[1]) for _ in range(2))
        own = {"HOME": self.root / "home", "TMPDIR": self.root / "tmp", "OMP_NUM_THREADS": "1"}
        with output.open("wb") as stdout, log.open("wb") as stderr:
            process = subprocess.Popen(
                ["ip", "netns", "exec", self.namespace, "unshare", "--mount", "--uts", "sh", "-ec", ENTER,
                 "sh", self.root, self.name, sys.executable, "-m", *command.split()],
                env={"PATH": os.environ["PATH"], **own}, stdout=stdout, stderr=stderr,
            )  # fmt: skip
        self.running.callback(process.wait)
        self.running.callback(self.kill_all)
        return Job(process, output, log)

    def run(self, command: str) -> str:
        return self.start(command).finish()

    def kill_all(self) -> None:
        for pid in ip(f"netns pids {self.namespace}").split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def cable(self, state: str) -> None:
        ip(f"-n {self.namespace} link set cable {state}")


@dataclass(frozen=True)
class Job:
    """A command on a host, and the files that take its standard output and error."""

    process: subprocess.Popen[bytes]
    output: Path
    log: Path

    def finish(self, status: int = 0) -> str:
        """Its output, or its errors if it is to fail."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(PATIENCE_S)
        assert self.process.returncode == status, f"{self.process.returncode}, {self.log.read_text()[-3000:]}"
        return (self.log if status else self.output).read_text()

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()[-3000:]
            time.sleep(0.05)


def ip(arguments: str) -> str:
    return subprocess.run(["ip", *arguments.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def two_hosts() -> Iterator[tuple[Host, Host]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        head, node = hosts = [Host(Path(folder), name, running) for name in ADDRESSES]
        (head.root / "shared").mkdir()
        for host in hosts:
            ip(f"netns add {host.namespace}")
            running.callback(ip, f"netns delete {host.namespace}")
            for name in (host.work.name, "home", "tmp", "shared"):
                (host.root / host.name / name).mkdir(parents=True)
            names = {"localhost": "127.0.0.1"} | ADDRESSES | {host.name: "127.0.1.1"}
            (host.root / host.name / "hosts").write_text("".join(f"{a} {n}\n" for n, a in names.items()))
        ip(f"-n {head.namespace} link add cable type veth peer name cable netns {node.namespace}")
        for host in hosts:
            ip(f"-n {host.namespace} address add {ADDRESSES[host.name]}/24 dev cable")
            ip(f"-n {host.namespace} link set lo up")
            host.cable("up")
        yield head, node


def start_dask(scheduling: Host, working: Host) -> str:
    """The option that names a new cluster, of one worker."""
    address = f"tcp://{scheduling.name}:8786"
    scheduling.start("dask scheduler --no-dashboard")
    worker = working.start(f"dask worker {address} --nthreads 1 --no-dashboard")
    worker.wait_until(lambda: "Registered to" in worker.log.read_text())
    return f"--scheduler {address}"


def start_torchrun(head: Host, node: Host, command: str, *, elastic: bool = False) -> list[Job]:
    """With a fixed leader, or with the rendezvous that torchrun's manual recommends."""
    launch = "torch.distributed.run --nnodes 2 --nproc-per-node 1"
    meeting = (
        "--rdzv-backend c10d --rdzv-endpoint head:29400" if elastic else "--master-addr head --node-rank {}"
    )
    return [
        host.start(f"{launch} {meeting.format(rank)} -m {command}") for rank, host in enumerate((head, node))
    ]


def with_data(head: Host, node: Host) -> None:
    head.run(GENERATE)
    shutil.copy(head.work / "set.npz", node.work)


def dask_sweeps_as_one_process_does(head: Host, node: Host) -> None:
    head.run(GENERATE)
    head.run(f"{SWEEP} --out here --jobs 1")
    head.run(f"{SWEEP} --out there {start_dask(head, node)}")
    here, there = ((head.work / name / "results.csv").read_text() for name in ("here", "there"))
    assert here == there and "fgsm" in here


def dask_scores_as_one_process_does(head: Host, node: Host) -> None:
    """With a compressed archive, and a model and a capture that only the head has."""
    shared = head.root / "shared"
    head.run(f"rfgrn generate --scene --out {shared}/packed.sigmf")
    shutil.unpack_archive(shared / "packed.sigmf", shared / "pair", "tar")
    (shared / "small.sigmf.gz").write_bytes(gzip.compress((shared / "packed.sigmf").read_bytes(), 1))
    shutil.copy(shared / "packed.sigmf", head.work / "private.sigmf")
    shutil.copy(SHIPPED, head.work / "own.safetensors")
    score, cluster = f"rfgrn score {shared} --model own.safetensors --json", start_dask(head, node)
    here, there = (head.run(f"{score} {where}") for where in ("--jobs 1", cluster))
    assert here == there and len(here.splitlines()) == 3 and json.loads(here.splitlines()[0])["signals"]
    assert "does not see the same file" in head.start(f"rfgrn score private.sigmf {cluster}").finish(1)


def _loses_dask(head: Host, node: Host, cluster: str, message: str) -> None:
    head.run(GENERATE)
    sweep = head.start(f"{SWEEP} --out report {cluster}")
    sweep.wait_until(lambda: any(head.work.glob("report/*.resume/*.checkpoint")))
    node.cable("down")
    errors = sweep.finish(1)
    assert message in errors and "Traceback" not in errors, errors


def dask_tells_of_a_workers_pulled_cable(head: Host, node: Host) -> None:
    _loses_dask(head, node, start_dask(head, node), "has no workers")


def dask_tells_of_the_schedulers_pulled_cable(head: Host, node: Host) -> None:
    _loses_dask(head, node, start_dask(node, node), "the scheduler went away")


def torchrun_trains_as_on_one_host(head: Host, node: Host) -> None:
    with_data(head, node)
    head.run(f"torch.distributed.run --standalone --nproc-per-node 2 -m {TRAIN} 5")
    model = head.work / "grn.safetensors"
    expected = load(model)
    for elastic in (False, True):
        model.unlink()
        for job in start_torchrun(head, node, f"{TRAIN} 5", elastic=elastic):
            job.finish()
        assert load(model) == expected and not (node.work / model.name).exists()


def torchrun_ends_and_can_run_again_after_a_pulled_cable(head: Host, node: Host) -> None:
    with_data(head, node)
    jobs = start_torchrun(head, node, f"{TRAIN} 100")
    jobs[0].wait_until(lambda: any(head.work.glob("*.resume/*.checkpoint")))
    node.cable("down")
    for job in jobs:
        assert "another rank has fallen silent" in job.finish(1)
    node.cable("up")
    for job in start_torchrun(head, node, f"{TRAIN} 100"):
        job.finish()
    assert (head.work / "grn.safetensors").exists()


def load(model: Path) -> dict[str, bytes]:
    return {name: values.tobytes() for name, values in safetensors.numpy.load_file(model).items()}


CHECKS = {
    check.__name__: check
    for check in (
        dask_sweeps_as_one_process_does,
        dask_scores_as_one_process_does,
        dask_tells_of_a_workers_pulled_cable,
        dask_tells_of_the_schedulers_pulled_cable,
        torchrun_trains_as_on_one_host,
        torchrun_ends_and_can_run_again_after_a_pulled_cable,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Check Dask and torchrun between two network namespaces.")
    parser.add_argument("checks", nargs="*", choices=CHECKS, help="by default, all")
    failed = False
    for name in parser.parse_args().checks or CHECKS:
        started, verdict = time.monotonic(), "ok"
        with two_hosts() as hosts:
            try:
                CHECKS[name](*hosts)
            except AssertionError as error:
                failed, verdict = True, f"FAILED {error}"
        print(f"{name.replace('_', ' ')} ({time.monotonic() - started:.0f} s): {verdict}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
