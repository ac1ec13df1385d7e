import ipaddress
import os
import re
import shutil
import subprocess

import pytest

from tests.support import TINY_BASE, cli, write_study


def test_a_study_stays_on_loopback_and_out_of_the_home_folder(tmp_path):
    if not shutil.which("strace") and not os.environ.get("CI"):
        pytest.skip("needs strace")
    trace, home = tmp_path / "trace", tmp_path / "home"
    home.mkdir()
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        trace,
        "-e",
        "trace=bind,connect,sendto",
    ]
    # With no network of its own but loopback, a fault here is seen and still reaches nothing.
    isolated = [
        "unshare",
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "-",
    ]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a network namespace")
    file = write_study(tmp_path, TINY_BASE)
    cli("run", file, "--store", tmp_path, prefix=[*isolated, *strace], env={"HOME": str(home)})

    calls = re.findall(r"sin6?_port=htons\((\d+)\).*?\"([\d.:a-f]+)\"", trace.read_text())
    addresses = {ipaddress.ip_address(address.removeprefix("::ffff:")) for _, address in calls}
    assert len(calls) > 20
    assert [address for address in addresses if not address.is_loopback] == []
    assert "53" not in {port for port, _ in calls}  # no name was looked up
    assert not list(home.iterdir())
