"""Compare the speed-ups that `launchlint verify` reports with those of harnesses written out for each case."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HARNESSES = sorted((Path(__file__).parent / "harnesses").glob("*.cu"))
CASES = Path(__file__).parent.parent / "fixtures" / "verify"
TOLERANCE = 0.25


def build(harness: Path, folder: str) -> Path:
    flags = ["-rdc=true"] if "-rdc=true" in (CASES / harness.name).read_text() else []
    subprocess.run(["nvcc", "-O2", "-arch=native", *flags, harness, "-o", Path(folder, harness.stem)], check=True)
    return Path(folder, harness.stem)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs, worst = parser.parse_args().runs, 0.0
    verify = [
        sys.executable,
        "-m",
        "launchlint",
        "verify",
        "--format=json",
        *(str(CASES / it.name) for it in HARNESSES),
    ]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        programs = list(pool.map(build, HARNESSES, [folder] * len(HARNESSES)))
        for _ in range(runs):
            findings = json.loads(subprocess.run(verify, stdout=subprocess.PIPE).stdout)["findings"]
            results = {(Path(each["path"]).stem, each["line"]): each["verification"] for each in findings}
            for program in programs:
                for row in subprocess.check_output([program], text=True, timeout=60).splitlines():
                    line, before, after = map(float, row.split())
                    ours = results[program.name, int(line)]
                    error = ours.get("speedup", 0) / (before / after) - 1
                    worst = max(worst, abs(error))
                    print(
                        f"{program.name}:{line:.0f} {ours['verdict']} {ours.get('speedup')}x "
                        f"({ours.get('as_written_us')} / {ours.get('remedied_us')} us), "
                        f"harness {before / after:.3f}x ({before:.1f} / {after:.1f} us), {error:+.0%}"
                    )
    return worst > TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
