"""The parts that a process can play in a job. The first argument names one."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time

heard = []


def note(name, text="yes"):
    with open(name, "a") as file:
        file.write(text + "\n")


def until(condition):
    while not condition():
        time.sleep(0.005)


def listen():
    signal.signal(signal.SIGTERM, lambda *_: heard.append(1))


def save(needs=lambda: True):
    """Saves when the test says so, and notes how many signals came."""
    note("ready")
    until(lambda: heard)
    note("heard")
    until(lambda: os.path.exists("go"))
    print("saving\n" * 20000 + "last words", flush=True)
    if needs():
        note("saved", str(len(heard)))


def saver():
    listen()
    save()


def pool(method):
    with multiprocessing.get_context(method).Pool(1) as workers:
        first = workers.apply(os.getpid)
        listen()
        save(lambda: workers.apply(os.getpid) == first)


def server():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    note("serving")
    time.sleep(300)


def client():
    child = subprocess.Popen([sys.executable, __file__, "server"])
    until(lambda: os.path.exists("serving"))
    listen()
    save(lambda: child.poll() is None)


def wrapper(manner, command):
    if manner == "ignores":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if manner == "waits":
        listen()
    child = subprocess.Popen(
        command, shell=True, stdout=subprocess.PIPE if manner == "captures" else None
    )
    if manner == "forwards":
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    child.communicate()
    if manner in ("dies", "captures"):
        note("export")


def launcher(variable, *commands):
    """Passes a signal on to each worker's group, and kills them soon after it, or after one has failed."""
    listen()
    env = os.environ | {variable: "0"}
    workers = [
        subprocess.Popen(c, shell=True, env=env, start_new_session=True)
        for c in commands
    ]
    until(lambda: heard or any(w.poll() for w in workers))
    # It is slow to act on a failure, as it must be paused by then, also on a busy machine.
    time.sleep(0.05 if heard else 2)
    # The test's launcherCountdown is longer than the wait between the two signals.
    for death, wait in ((signal.SIGTERM, 3), (signal.SIGKILL, 0.5)):
        for worker in workers:
            if worker.poll() is None:
                os.killpg(worker.pid, death)
        time.sleep(wait)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
