"""Test and time softmeans on a GPU in under ten minutes, from a checkout with nothing installed.

It needs CuPy, NumPy, Numba, scikit-learn, PyTorch and pytest, and no network. The report and a log
go to $OUT if that is set, or else to bench/results.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STAGE_SCRIPT = Path(__file__).resolve().with_name("gpu_stages.py")

# Seconds, with the most valuable stages first. A stage may also use what earlier ones left over.
BUDGETS = {
    "device": 30,
    "tests": 120,
    "sweeps": 60,
    "calls": 60,
    "memcheck": 40,
    "racecheck": 40,
    "other_calls": 50,
    "baselines": 50,
    "compiled": 60,
    "grid": 30,
}
SANITIZERS = ("memcheck", "racecheck")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="use the emulator; needs no card")
    parser.add_argument("--commit", help="the checkout's commit, where git cannot tell")
    parser.add_argument(
        "--only", nargs="+", choices=BUDGETS, default=BUDGETS, metavar="STAGE", help="%(choices)s"
    )
    given = parser.parse_args()
    folder = Path(os.environ.get("OUT") or ROOT / "bench" / "results")
    folder.mkdir(parents=True, exist_ok=True)
    report = blank_report(given.commit)
    log = folder / ("rehearsal.log" if given.rehearse else "gpu-report.log")
    log.write_text("")

    deadline = time.monotonic()
    for name, budget in BUDGETS.items():
        deadline += budget
        if name != "device" and name not in given.only:
            continue
        stage, findings = run_stage(name, deadline - time.monotonic(), log, given.rehearse)
        report["stages"][name] = stage
        for found in findings:
            absorb(report, found)
        print(f"{name}: {stage['outcome']} in {stage['seconds']:.0f} s", flush=True)
        if report["device"] is None:
            sys.exit(f"No report: {report.get('reason') or f'the GPU did not open; see {log}.'}")
        report["tests_passed"] = tests_passed(report)
        path = write(report, folder, given.rehearse, partial=given.only is not BUDGETS)
    print(summary(report, given.rehearse), f"Wrote {path} and {log.name}.", sep="\n")
    sound = all(stage["outcome"] in ("ok", "unavailable") for stage in report["stages"].values())
    excused = "tests" not in given.only or (given.rehearse and not report["tests"]["failed"])
    sys.exit(not (sound and (report["tests_passed"] or excused)))


def blank_report(commit):
    sources = sorted([*ROOT.glob("kernels/*.cu*"), *ROOT.glob("src/**/*.py")])
    if commit is None:
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            commit = subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.PIPE)
    return {
        "device": None,
        "commit": (commit or "unknown").strip(),
        "sources_sha256": hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "tests_passed": False,
        "timings": [],
        "stages": {},
        "tests": {"passed": [], "failed": [], "skipped": []},
    }


def run_stage(name, seconds, log, rehearse):
    """Return the stage's outcome, and all that it found before it ended or was stopped."""
    began, wrapper = time.monotonic(), []
    if name in SANITIZERS and not rehearse:
        wrapper = sanitizer_command(name)
        if wrapper is None:
            return {"outcome": "unavailable", "seconds": 0, "detail": "no compute-sanitizer"}, []
    with tempfile.TemporaryDirectory() as scratch:
        findings, output = Path(scratch, "findings"), Path(scratch, "output")
        findings.touch()
        command = [sys.executable, STAGE_SCRIPT, "exercise" if name in SANITIZERS else name]
        outcome = run_within(
            [*wrapper, *command, findings, *["--rehearse"] * rehearse], seconds, output
        )
        printed = output.read_text(errors="replace")
        # A stage that is killed may leave half a line.
        found = [json.loads(line) for line in findings.read_text().split("\n")[:-1]]
    with log.open("a") as file:
        print(f"===== {name}: {outcome}", printed[-1_000_000:], sep="\n", file=file)
    stage = {"outcome": outcome, "seconds": round(time.monotonic() - began, 1)}
    if outcome != "ok":
        stage["detail"] = printed[-1000:]
    if name in SANITIZERS:
        stage["shapes"] = [shape for one in found for shape in one["exercised"]]
        return stage | (sanitizer_verdict(outcome, printed) if wrapper else {}), []
    return stage, found


def run_within(command, seconds, output):
    paths = [ROOT / "src", ROOT / "tests" / "support", os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "PYTHONUNBUFFERED": "1",
    }
    with output.open("wb") as file:
        streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
        process = subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0, **streams)
    try:
        return "failed" if process.wait(seconds) else "ok"
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # its workers would hold on to the card
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)


def sanitizer_command(tool):
    program = shutil.which("compute-sanitizer") or shutil.which(
        "compute-sanitizer", path="/usr/local/cuda/bin"
    )
    if program is None:
        return None
    # Libraries probe the driver with calls that may fail, and that is no fault of a kernel.
    quiet = ["--report-api-errors", "no"] if tool == "memcheck" else []
    return [program, "--tool", tool, "--error-exitcode", "9", *quiet]


def sanitizer_verdict(outcome, printed):
    """Only a finished run whose own summary counts nothing is clean."""
    if "Device not supported" in printed:
        return {"outcome": "unavailable", "detail": "compute-sanitizer cannot use this device"}
    counted = re.search(r"(?:ERROR|RACECHECK) SUMMARY: (\d+).*", printed)
    if counted is None:
        return {"outcome": "failed" if outcome == "ok" else outcome}
    return {"outcome": "failed" if int(counted[1]) else outcome, "summary": counted[0]}


def absorb(report, found):
    """Merge a finding into the report, or into the timing of its `shape`."""
    if "shape" in found:
        shape = dict(zip("ndc", found.pop("shape"), strict=True))
        timings = report["timings"]
        report = next((row for row in timings if shape.items() <= row.items()), None)
        if report is None:
            timings.append(report := shape | {"ms": None, "floor_ms": None, "baselines": {}})
    for key, value in found.items():
        if isinstance(report.get(key), dict):
            absorb(report[key], value)
        elif isinstance(report.get(key), list):
            report[key] += value
        else:
            report[key] = value


def tests_passed(report):
    finished = report["stages"].get("tests", {}).get("outcome") == "ok"
    return finished and bool(report["tests"]["passed"]) and not report["tests"]["failed"]


def write(report, folder, rehearse, partial=False):
    """A rehearsal has neither the name nor the keys of a card's report."""
    tests = report["tests"]
    report = report | {"tests": tests | {key: len(tests[key]) for key in ("passed", "skipped")}}
    if rehearse:
        name = "rehearsal.json"
        report = {"rehearsal": "No GPU ran. These figures mean nothing.", "emulated": report}
    else:
        name = f"gpu-{re.sub('[^a-z0-9]+', '-', report['device'].lower()).strip('-')}.json"
        name = f"partial-{name}" if partial else name
    (folder / name).write_text(json.dumps(report, indent=1) + "\n")
    return folder / name


def summary(report, rehearse):
    def shown(ms):
        return "none" if ms is None else f"{ms:.4g}"

    counts = ", ".join(f"{len(names)} {outcome}" for outcome, names in report["tests"].items())
    lines = ["REHEARSAL: no GPU ran, and these figures mean nothing."] * rehearse
    lines += [f"{report['device']} at {report['commit']}; tests: {counts}"]
    lines += report["tests"]["failed"][:10]
    for row in report["timings"]:
        times = {"softmeans": row["ms"], "floor": row["floor_ms"], **row["baselines"]}
        figures = ", ".join(f"{name} {shown(ms)}" for name, ms in times.items())
        lines.append(f"{row['n']:,} x {row['d']}, C = {row['c']}, in ms: {figures}")
        lines += [
            f"  {name}: {shown(call['ms'])}, of which the host {shown(call['host_ms'])}"
            for name, call in row.get("calls", {}).items()
        ]
        lines += [f"  {name}: {error}" for name, error in row.get("errors", {}).items()]
    return "\n".join(lines)


if __name__ == "__main__":
    main()
