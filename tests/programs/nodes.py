"""A cluster of network namespaces, each with a host name, joined to "login" by a veth pair."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from harness import OFFRAMP, get_children, get_process_state, run_command, wait_until

SETUP_SCRIPT = """
set -e
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
hostname login
ip link set lo up
ip link add name hub type bridge
ip address add 10.213.0.1/24 dev hub
ip link set hub up
for i in 2 3; do
  ip netns add 10.213.0.$i
  ip link add name to$i type veth peer name wire netns 10.213.0.$i
  ip link set to$i master hub up
  ip -n 10.213.0.$i address add 10.213.0.$i/24 dev wire
  ip -n 10.213.0.$i link set wire up
  ip -n 10.213.0.$i link set lo up
done
echo ready
read -r _
"""

# Replaces ssh as mpirun's launch agent.
REMOTE_SHELL = """#!/bin/sh
node=$1
shift
unset OFFRAMP_HANG_MILLISECONDS  # ssh would not forward it
exec ip netns exec "$node" unshare --uts sh -c "hostname node${node##*.}; $*"
"""


class Cluster:
    """Closing the cluster terminates all of its processes."""

    def __init__(self, directory):
        self.remote_shell = directory / "remote-shell"
        self.remote_shell.write_text(REMOTE_SHELL)
        self.remote_shell.chmod(0o755)
        namespaces = ["unshare", "-rnupf", "--mount-proc", "--kill-child"]
        if run_command([*namespaces, "true"]).returncode != 0:
            pytest.skip("namespaces are not allowed here")
        self.namespace_process = subprocess.Popen(
            [*namespaces, "sh", "-c", SETUP_SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.namespace_process.stdout.readline() == b"ready\n"
        (self.init_pid,) = get_children(self.namespace_process.pid)

    def close(self):
        self.namespace_process.communicate()

    def make_login_command(self, *command):
        nsenter_options = [
            "-t",
            str(self.init_pid),
            "-U",
            "-n",
            "-u",
            "-m",
            "-p",
            "--preserve-credentials",
        ]
        # Open MPI names its files by host and process id, which all clusters have in common.
        environment_prefix = ["env", "-C", str(Path.cwd()), "TMPDIR=/run"]
        return ["nsenter", *nsenter_options, *environment_prefix, *map(str, command)]

    def run_checked(self, *command, env=None):
        completed = run_command(self.make_login_command(*command), env)
        assert completed.returncode == 0, completed.stdout + completed.stderr
        return completed.stdout

    def make_mpirun_command(self, remote_node_count):
        """Returns a launcher of one rank on login, and one on each of `remote_node_count` nodes."""
        hosts = ",".join(f"10.213.0.{i + 1}" for i in range(remote_node_count + 1))
        mca_parameters = {
            "plm_rsh_agent": self.remote_shell,
            "plm_rsh_no_tree_spawn": 1,
            "btl": "self,tcp",
        }
        mca_options = [
            word for name, value in mca_parameters.items() for word in ("--mca", name, value)
        ]
        return ["mpirun", "--allow-run-as-root", "-H", hosts, *mca_options]

    def start_serve_job(self, remote_node_count, *options, env=None, launch_options=()):
        """Starts `offramp serve` on login and `remote_node_count` nodes. Returns the launcher."""
        launcher = [*self.make_mpirun_command(remote_node_count), *launch_options]
        job = subprocess.Popen(
            self.make_login_command(*launcher, OFFRAMP, "serve", "-q", *options),
            stdin=subprocess.DEVNULL,
            env=os.environ | (env or {}),
        )
        wait_until(lambda: "relay" in Path(f"/proc/{self.init_pid}/net/unix").read_text())
        return job

    def find_processes(self, name):
        """Returns the host-namespace PIDs of the cluster's processes named `name`, oldest first."""
        pid_namespace = os.readlink(f"/proc/{self.init_pid}/ns/pid")
        pids = []
        for process_directory in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                name_matches = (process_directory / "comm").read_text().strip() == name
                if (
                    name_matches
                    and get_process_state(process_directory.name) != "Z"
                    and os.readlink(process_directory / "ns/pid") == pid_namespace
                ):
                    pids.append(int(process_directory.name))
        return sorted(pids)

    def is_on_login(self, pid):
        return len({os.readlink(f"/proc/{p}/ns/net") for p in (pid, self.init_pid)}) == 1
