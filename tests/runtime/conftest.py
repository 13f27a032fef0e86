import subprocess
import sys
import time

import pytest


@pytest.fixture
def start():
    """Starts mcm.main in the background. What is still running when the test ends is killed."""
    started = []

    def start(settings, *flags):
        keys = (f"--config.{key}={value}" for key, value in settings.items())
        line = [sys.executable, "-m", "mcm.main", "--config=alg1", *keys, *flags]
        started.append(
            subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def wait_for():
    def wait(process, folder, pattern):
        while not any(folder.glob(pattern)):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.002)

    return wait
