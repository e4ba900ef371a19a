"""Take a small prompt study from init to replay against a real llama.cpp server.

    make real-model MODEL=path/to/model.gguf

It checks the path from design to verified log. It is no measure of the model. Given a command after
the model, it runs that instead, with the server's address in LLAMA_URL.
"""

import argparse
import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import rattler

import ledger

_STUDY = Path(__file__).with_name("real_model_study")
_STAGES = "words", "schema"
_LOAD_SECONDS = 600


def llama_server() -> Path:
    if found := shutil.which("llama-server"):
        return Path(found)
    prefix = Path(sys.prefix) / "llama.cpp"
    if not (prefix / ".complete").exists():
        print(f"Installing llama.cpp from conda-forge into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted install left
        asyncio.run(_install(prefix))
        (prefix / ".complete").touch()
    return prefix / "bin" / "llama-server"


async def _install(prefix: Path) -> None:
    with tempfile.TemporaryDirectory(dir=sys.prefix) as cache:
        records = await rattler.solve(
            ["conda-forge"],
            ["llama.cpp * cpu*"],
            gateway=rattler.Gateway(cache_dir=Path(cache, "repodata")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, Path(cache, "packages"), show_progress=False)


@contextmanager
def serving(model: Path, output: Path, slots: int = 1, context: int = 4096) -> Iterator[str]:
    """The address of a server that has loaded `model`, and that ends with the block."""
    program = llama_server()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", port]
    command += ["-c", slots * context, "-np", slots]
    with output.open("wb") as file:
        server = subprocess.Popen(list(map(str, command)), stdout=file, stderr=file)
    try:
        url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _LOAD_SECONDS
        while not _is_healthy(url):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"llama-server did not load {model}; its output is in {output}")
            time.sleep(0.2)
        yield f"{url}/v1"
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def _is_healthy(url: str) -> bool:
    try:
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def command(folder: Path, *arguments: str, **variables: str) -> Any:
    """The JSON that a command prints. Any status but 0 ends the script."""
    print(f"$ ledger {' '.join(arguments)}", file=sys.stderr)
    done = subprocess.run(
        [Path(sys.executable).with_name("ledger"), *arguments, "--json"],
        cwd=folder / "study",
        env=os.environ | {"LEDGER_HOME": str(folder / "home")} | variables,
        stdout=subprocess.PIPE,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stdout}ledger {arguments[0]} exited with status {done.returncode}")
    return json.loads(done.stdout)


def require_schema_kept(study: Path) -> int:
    """How many whole replies the stage `schema` got, each of which followed its schema."""
    with ledger.open(study) as log:
        verified = log.verify()
        replies = [
            json.loads(verified.blob(event.blobs["reply"]))["choices"][0]["message"]["content"]
            for event in verified.events()
            if event.type == "ledger.model.replied"
            if (event.data["stage"], event.data["finish"]) == ("schema", "stop")
        ]
    if not replies or any(json.loads(reply).keys() != {"capital"} for reply in replies):
        sys.exit(f"expected replies that follow the schema, found {replies}")
    return len(replies)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a small study against llama-server.")
    parser.add_argument("model", type=Path, help="a GGUF file of a chat model")
    parser.add_argument("command", nargs="*", help="a command to run in place of the small study")
    arguments = parser.parse_args()
    model = arguments.model
    if not model.is_file():
        parser.error(f"{model} is no file; give the path of a GGUF file")
    folder = Path(tempfile.mkdtemp(prefix="ledger-real-model-"))
    if arguments.command:
        with serving(model, folder / "server.log") as url:
            done = subprocess.run(arguments.command, env=os.environ | {"LLAMA_URL": url})
        sys.exit(done.returncode)
    shutil.copytree(_STUDY, folder / "study")
    command(folder, "init")
    with serving(model, folder / "server.log") as url:
        for stage in _STAGES:
            command(folder, "freeze", f"{stage}.toml")
            command(folder, "run", stage, LLAMA_URL=url)
    print(f"Verified {command(folder, 'verify')['size']} events, with the server stopped")
    for stage in _STAGES:
        replayed, analysis = command(folder, "replay", stage), command(folder, "analyze", stage)
        trials, (use,), (hypothesis,) = (analysis[k] for k in ("trials", "models", "hypotheses"))
        print(
            f"{stage}: {trials['completed']} of {trials['planned']} trials completed, "
            f"{replayed['trials']} replayed alike; replies {use['replies']}; "
            f"{use['input_tokens']} tokens in, {use['output_tokens']} out; "
            f"estimate {hypothesis['estimate']}, p {hypothesis['p']}, {hypothesis['decision']}"
        )
        if trials["completed"] != trials["planned"]:
            sys.exit(f"trials failed; see `ledger -C {folder / 'study'} log`")
    print(f"{require_schema_kept(folder / 'study')} replies follow the schema")
    print(f"The study is in {folder / 'study'}")


if __name__ == "__main__":
    main()
