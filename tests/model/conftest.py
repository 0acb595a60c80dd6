"""A real model under llama.cpp, set up in the user's cache folder on first use."""

import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import platformdirs
import pytest

HERE = Path(__file__).parent
CACHE = platformdirs.user_cache_path("omnigent-django") / "test-model"
CONVERTER_NEEDS = ["gguf", "huggingface_hub", "ml_dtypes", "safetensors"]


def llama_server():
    if found := shutil.which("llama-server") or shutil.which(CACHE / "llama/bin/llama-server"):
        return found
    if not shutil.which("micromamba"):
        pytest.fail("Put llama-server on the PATH, or micromamba so that it can be installed.")
    create = ["micromamba", "create", "-qy", "-p", CACHE / "llama", "-c", "conda-forge"]
    subprocess.run([*create, "llama.cpp=*=cpu*"], check=True)
    return CACHE / "llama/bin/llama-server"


def weights(model):
    if not (path := CACHE / f"{model}.gguf").exists():
        python, partial = CACHE / "converter/bin/python", CACHE / "partial.gguf"
        subprocess.run([sys.executable, "-m", "venv", CACHE / "converter"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *CONVERTER_NEEDS], check=True)
        subprocess.run([python, HERE / "convert.py", f"HuggingFaceTB/{model}", partial], check=True)
        partial.rename(path)
    return path


@contextmanager
def serving(model, template):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [llama_server(), "-m", weights(model), "--chat-template-file", HERE / template]
    command += f"--offline --host 127.0.0.1 --port {port} -c 4096 -np 1 -t 1 --temp 0".split()
    with subprocess.Popen(command) as process:
        try:
            while not healthy(f"http://127.0.0.1:{port}/health"):
                assert process.poll() is None, "llama-server exited"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.fixture(scope="session")
def llama_url():
    with serving("SmolLM2-135M-Instruct", "template.jinja") as url:
        yield url


@pytest.fixture(scope="session")
def larger_llama_url():
    with serving("SmolLM2-1.7B-Instruct", "delegation.jinja") as url:
        yield url


def healthy(url):
    try:
        return httpx2.get(url).is_success
    except httpx2.TransportError:
        return False
