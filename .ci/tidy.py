"""Run clang-tidy once on each C++ source of the given CMake build trees."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(tree: Path, *others: Path) -> int:
    texts = ((folder / "compile_commands.json").read_text() for folder in (tree, *others))
    # Clang cannot read another compiler's precompiled header.
    commands = [
        entry
        for text in texts
        for entry in json.loads(re.sub(r"-include \S*cmake_pch\S*", "", text))
    ]
    # cpu/ is compiled once per instruction set. The last is the widest, and has the most code.
    by_file = {
        entry["file"]: entry
        for entry in commands
        if entry["file"].endswith(".cpp") and not Path(entry["file"]).is_relative_to(tree)
    }
    database = tree / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(by_file.values())))

    def check(file: str) -> bool:
        command = ["clang-tidy", "--quiet", "-p", database, file]
        run = subprocess.run(command, capture_output=True, text=True)
        print(run.stdout + (run.stderr if run.returncode else ""), end="")
        return run.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return int(not all(list(pool.map(check, by_file))))


if __name__ == "__main__":
    sys.exit(main(*(Path(folder).resolve() for folder in sys.argv[1:])))
