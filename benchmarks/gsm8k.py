"""Run the manual's GSM8K recipe against a real llama.cpp server, on one thread.

    make real-gsm8k MODEL=path/to/model.gguf ITEMS=path/to/test.jsonl

The study holds the public items, so it stays in a temporary folder.
"""

import argparse
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from real_model import command, serving

_PAGE = Path(__file__).parents[1] / "docs" / "how-to" / "benchmarks.md"
_MAX_TOKENS, _CONTEXT = 256, 512
_SLOTS = 50  # a batch is much quicker than one reply after another


def write_recipe(study: Path, url: str) -> None:
    """Write the page's design and template, for this server and with shorter replies."""
    section = _PAGE.read_text("utf-8").partition("\n## GSM8K\n")[2]
    design, template, *_ = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    limits = f"{_MAX_TOKENS}\nconcurrency = {_SLOTS}\ntimeout = 3600"
    settings = {"base_url": f'"{url}"', "max_tokens": limits}
    for key, value in settings.items():
        design = re.sub(rf"(?m)^{key} = .*", f"{key} = {value}", design)
    (study / "design.toml").write_text(design, "utf-8")
    (study / "prompt.j2").write_text(template, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run 50 GSM8K items against llama-server.")
    parser.add_argument("model", type=Path, help="a GGUF file of a chat model")
    parser.add_argument("items", type=Path, help="GSM8K's test.jsonl")
    arguments = parser.parse_args()
    for path in arguments.model, arguments.items:
        if not path.is_file():
            parser.error(f"{path} is no file")
    folder = Path(tempfile.mkdtemp(prefix="ledger-gsm8k-"))
    (study := folder / "study").mkdir()
    shutil.copyfile(arguments.items, study / "test.jsonl")
    command(folder, "init")
    for variable in "LLAMA_ARG_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS":
        os.environ.setdefault(variable, "1")
    with serving(arguments.model, folder / "server.log", _SLOTS, _CONTEXT) as url:
        write_recipe(study, url)
        command(folder, "freeze", "design.toml")
        began = time.monotonic()
        command(folder, "run", "gsm8k")
        print(f"The run took {time.monotonic() - began:.0f} seconds")
    print(f"Verified {command(folder, 'verify')['size']} events, with the server stopped")
    print(f"Replayed {command(folder, 'replay', 'gsm8k')['trials']} trials alike")
    rows = command(folder, "trials", "gsm8k")["trials"]
    for metric in "score", "answered", "truncated", "input_tokens", "output_tokens":
        print(f"{metric}: {sum(row[metric] or 0 for row in rows)} in {len(rows)} trials")
    (result,) = command(folder, "analyze", "gsm8k")["hypotheses"]
    print({key: result.get(key) for key in ("estimate", "ci", "decision")})
    print(*(caveat["message"] for caveat in result["caveat_details"]), sep="\n")
    print(f"The study is in {study}")


if __name__ == "__main__":
    main()
