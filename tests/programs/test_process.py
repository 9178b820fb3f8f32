"""A program and its process environment behave as they do without Offramp."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from harness import (
    LIBRARIES,
    get_children,
    get_process_state,
    get_server_pids,
    make_run_command,
    read_report,
    run_command,
    run_job,
    wait_until,
)


@pytest.fixture
def start_job(scenario_program):
    """Starts a scenario under Offramp, in a process group of its own."""
    jobs = []

    def start_scenario(name, **settings):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        command = make_run_command([scenario_program, name])
        jobs.append(subprocess.Popen(command, process_group=0, **pipes, **settings))
        return jobs[-1]

    yield start_scenario
    for job in jobs:
        job.kill()
        job.wait()


def request_multiply(job):
    job.stdin.write("20\n")
    return job.stdout.readline().strip()


def test_stdio_arguments_and_exit_code_pass_through():
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 7'
    program = ["sh", "-c", script, "sh", "-q", "--", "", "a b", "--report", "[x,y]"]
    job = run_job(program, "-q", input="in\n", status=7)
    assert (job.stdout, job.stderr) == ("in\n[-q][--][][a b][--report][[x,y]]", "oops\n")


def test_fatal_signal_is_propagated_and_report_is_written(build_client):
    program = ["sh", "-c", f"{build_client('linked.c', '-lblas')}; kill -SEGV $$"]
    assert run_job(program, status=-signal.SIGSEGV).count_offloaded("dgemm") == 1


def test_signal_masks_dispositions_and_descriptors_are_inherited():
    def prepare_child():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    for program in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        baseline = run_command(program, preexec_fn=prepare_child)
        assert run_job(program, preexec_fn=prepare_child).stdout == baseline.stdout != ""


@pytest.mark.parametrize(
    "name",
    [
        "check_no_children",
        "close_all_descriptors",
        "fork_during_call",
        "run_eight_threads",
        "check_errno_and_fp_flags",
        "wait_for_blocked_signal",
    ],
)
def test_offloading_preserves_process_semantics(scenario_program, name, device):
    # OpenBLAS's own threads would receive the signal that the program waits for.
    single_thread_env = {"OPENBLAS_NUM_THREADS": "1"} if name == "wait_for_blocked_signal" else {}
    assert (
        run_job([scenario_program, name], device=device, env=single_thread_env).count_offloaded(
            "dgemm"
        )
        >= 1
    )


def test_fork_during_engine_load_succeeds(scenario_program):
    for _ in range(15):
        job = run_job(
            [scenario_program, "fork_during_first_call"], env={"OPENBLAS_NUM_THREADS": "1"}
        )
        assert job.count_offloaded("dgemm") >= 12


@pytest.mark.parametrize("lock_owner", ["constructor", "iteration"])
def test_call_does_not_wait_for_dynamic_loader_locks(build_client, lock_owner, device):
    plugin = build_client("loader_lock.c", "-DPLUGIN", "-shared", "-fPIC", "-lblas")
    assert (
        run_job([build_client("loader_lock.c"), lock_owner, plugin], device=device).count_offloaded(
            "dgemm"
        )
        == 2
    )


@pytest.mark.parametrize("flags", [[], ["-D_FORTIFY_SOURCE=2"]], ids=["default", "fortified"])
def test_output_is_not_written_after_longjmp_from_call(build_client, flags, device):
    delays = [200, 3000, 9000, 14000, 21000, 33000]
    # A thread of the host's OpenBLAS could receive the signal, and jump onto the main stack.
    program = ["env", "OPENBLAS_NUM_THREADS=1", build_client("long_jump.c", *flags, "-lblas")]
    job = run_job([*program, *delays], device=device)
    assert job.count_offloaded("dgemm") >= 2 * len(delays)


def test_small_calls_do_not_starve_large_call(scenario_program):
    assert (
        run_job([scenario_program, "mix_large_and_small_calls"], "--memory=12M").count_offloaded(
            "dgemm"
        )
        > 3
    )


def test_process_exits_with_last_program_thread(scenario_program):
    job = run_job([scenario_program, "call_pthread_exit"], env={"OPENBLAS_NUM_THREADS": "1"})
    assert (job.count_offloaded("dgemm"), job.stdout) == (1, "flushed at exit")


def test_exit_during_concurrent_call_succeeds(scenario_program):
    assert run_job([scenario_program, "exit_during_call"]).get_routine("dgemm")["offloaded"] >= 1


def test_overflow_raises_sigfpe_if_trap_is_enabled(scenario_program):
    job = run_job([scenario_program, "trap_overflow"], status=-signal.SIGFPE)
    assert job.stdout == "no trap yet\n"
    assert job.report["devices"][0]["kernels"] == 2


def test_call_with_nondefault_rounding_mode_runs_on_host(scenario_program):
    assert run_job([scenario_program, "round_upward"]).get_routine("dgemm")["stayed"] == {
        "rounding_mode": 1
    }


def test_pipe_reaches_eof_when_program_closes_stdout(start_job):
    job = start_job("close_stdout_early")
    assert job.stdout.read() == "done\n"
    assert job.poll() is None
    assert get_server_pids(job.pid)


@pytest.mark.parametrize("send_signal", [os.kill, os.killpg], ids=["to offramp", "to the group"])
def test_signal_is_delivered_exactly_once(start_job, send_signal):
    job = start_job("multiply_per_input_line")
    job.stdout.readline()
    for count in (1, 2, 3):
        send_signal(job.pid, signal.SIGUSR1)
        wait_until(lambda count=count: request_multiply(job) == f"caught {count}")
    job.send_signal(signal.SIGTERM)  # handled after the others, so a duplicate would be pending
    assert job.wait() == -signal.SIGTERM
    assert read_report()["routines"][0]["fallbacks"] == 0


def test_job_control_works_in_interactive_shell(scenario_program):
    shell, terminal = pty.fork()
    if shell == 0:
        os.execlp("env", "env", "PS1=ready:", "bash", "--norc", "--noediting", "-i")
    os.set_blocking(terminal, False)

    def type_and_expect(keys, text):
        os.write(terminal, keys.encode())
        output = bytearray()

        def output_contains_text():
            try:
                output.extend(os.read(terminal, 4096))
            except BlockingIOError:
                pass
            return text.encode() in output

        wait_until(output_contains_text)

    try:
        type_and_expect("", "ready:")
        type_and_expect(
            " ".join(make_run_command([scenario_program, "multiply_per_input_line"])) + "\n",
            "caught 0",
        )
        type_and_expect("\x03", "^C")
        type_and_expect("20\n", "caught 1")
        type_and_expect("\x1a", "Stopped")
        type_and_expect("fg\n", "multiply_per_input_line")
        type_and_expect("20\n", "caught 1")
        type_and_expect("0\n", "3 calls seen")
        type_and_expect("echo status $?\n", "status 0")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)
    assert read_report()["routines"][0]["offloaded"] == 3


def test_server_inherits_no_launcher_variables_or_descriptors(start_job):
    launcher_env = {"OMPI_COMM_WORLD_RANK": "0", "PMIX_NAMESPACE": "x", "LD_PRELOAD": "libm.so.6"}
    with Path("inherited").open("w") as inherited_file:
        job = start_job(
            "multiply_per_input_line",
            env=os.environ | launcher_env,
            pass_fds=[inherited_file.fileno()],
        )
    job.stdout.readline()
    (server,) = get_server_pids(job.pid)
    variables = Path(f"/proc/{server}/environ").read_text().split("\0")
    assert not [v for v in variables if v.startswith(("LD_AUDIT", "LD_PRELOAD", "OMPI", "PMI"))]
    targets = [os.readlink(link) for link in Path(f"/proc/{server}/fd").iterdir()]
    assert all(target.startswith(("/dev/null", "socket:", "/memfd:")) for target in targets)
    assert os.getpgid(server) == server


@pytest.mark.parametrize("termination", ["normally", "by kill -9"])
def test_child_processes_exit_with_job(start_job, termination):
    job = start_job("multiply_per_input_line")
    job.stdout.readline()
    child_pids = get_children(job.pid)
    assert get_server_pids(job.pid)
    if termination == "normally":
        job.stdin.close()
    else:
        job.kill()
    job.wait()
    wait_until(lambda: all(get_process_state(pid) == "Z" for pid in child_pids))


def test_worker_inherits_caller_cpu_affinity(start_job):
    core = max(os.sched_getaffinity(0))
    job = start_job("multiply_per_input_line", preexec_fn=lambda: os.sched_setaffinity(0, {core}))
    job.stdout.readline()
    (server,) = get_server_pids(job.pid)
    for thread in Path(f"/proc/{server}/task").iterdir():
        assert os.sched_getaffinity(int(thread.name)) == {core}


@pytest.mark.parametrize("library", ["openblas-pthread", "blas"])
def test_worker_shares_session_only_with_openblas(start_job, library):
    job = start_job(
        "multiply_per_input_line", env=os.environ | {"LD_LIBRARY_PATH": str(LIBRARIES / library)}
    )
    job.stdout.readline()
    (server,) = get_server_pids(job.pid)
    assert os.getsid(server) == (server if library == "blas" else os.getsid(job.pid))


def test_killed_server_causes_host_fallback_and_restart(start_job):
    job = start_job("multiply_per_input_line", stderr=subprocess.PIPE)
    job.stdout.readline()
    os.kill(*get_server_pids(job.pid), signal.SIGKILL)
    _, errors = job.communicate("300\n300\n")
    assert job.returncode == 0
    assert errors.count("failed on cpu:0") == 1
    (row,) = read_report()["routines"]
    assert (row["offloaded"], row["fallbacks"], row["stayed"]) == (2, 1, {})
