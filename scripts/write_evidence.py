"""Writes the figures of docs/evidence, by running the commands that those pages show.

    python scripts/write_evidence.py              # every command, in about an hour and a half
    python scripts/write_evidence.py findings     # those of one page
    python scripts/write_evidence.py camera.py    # those that hold this text; $ is a command's end

A `console` block has one command after `$`, and below it what that command printed. The commands
run in a folder of their own, which has links to `benchmarks`, `scripts` and, as `data`, to the
public data of TWIN_TEST_DATA.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```console\n\$ (?P<command>(?:.*\\\n)*.*)\n(?s:.*?)^```$", re.MULTILINE)
WIDTH = 104


def printed_by(command: str) -> str:
    """Its standard output, without blank lines and without where its report went."""
    program, *words = shlex.split(command.replace("\\\n", " "))
    start = {"python": [sys.executable], "twin": [sys.executable, "-m", "twin"]}[program]
    links = {name: ROOT / name for name in ("benchmarks", "scripts")}
    if data := os.environ.get("TWIN_TEST_DATA"):
        links["data"] = Path(data).resolve()
    with tempfile.TemporaryDirectory() as folder:
        for name, target in links.items():
            Path(folder, name).symlink_to(target)
        text = subprocess.run(
            [*start, *words],
            cwd=folder,
            env=os.environ | {"COLUMNS": str(WIDTH)},
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=True,
        ).stdout
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    return "".join(
        textwrap.fill(line, WIDTH, break_on_hyphens=False) + "\n"
        for line in lines
        if not line.startswith("Report:")
    )


def main() -> None:
    wanted = sys.argv[1:] or [""]
    for page in sorted((ROOT / "docs/evidence").glob("*.md")):
        for command in [found["command"] for found in BLOCK.finditer(page.read_text("utf-8"))]:
            if not any(text == page.stem or text in f"{command}$" for text in wanted):
                continue
            print(f"{page.name}: {command}", file=sys.stderr)
            block = f"```console\n$ {command}\n{printed_by(command)}```"
            text = page.read_text("utf-8")
            old = next(found for found in BLOCK.finditer(text) if found["command"] == command)
            page.write_text(text[: old.start()] + block + text[old.end() :], "utf-8")


if __name__ == "__main__":
    main()
