import json
import re
import shutil

import pytest
import report

PAGE = report.ROOT / "docs" / "performance.md"


def turns(suite, case, contender, seconds, asked=None, **figures):
    """What the runner records for turns 0, 1, ... that took these times."""
    names = {"suite": suite, "case": case, "contender": contender}
    info = names | {"asked": asked, "figures": figures}
    return [
        {"stats": {"min": s}, "extra_info": info | {"turn": turn}} for turn, s in enumerate(seconds)
    ]


def write_run(path, benchmarks, date="2030-01-01", **conditions):
    usual = {"rehearsal": False, "threads": 2, "versions": {}, "blas": [], "busy_cores": 0}
    machine = {"cpu": {"brand_raw": "A CPU"}, "python_version": "3"}
    run = {"benchmarks": benchmarks, "conditions": usual | conditions, "machine_info": machine}
    path.write_text(json.dumps(run | {"datetime": date}))
    return str(path)


FITS = [
    *turns("many", "a", "ours", [50, 1, 0.2, 9], error=200),
    *turns("many", "a", "peer", [8], error=210),
    *turns("many", "b", "ours", [70, 4], error=33, unconverged=True),
    *turns("many", "b", "peer", [2], error=30),
]


def test_the_page_gets_the_suites_that_ran_and_keeps_the_rest(tmp_path):
    page = shutil.copy(PAGE, tmp_path / PAGE.name)
    earlier = write_run(tmp_path / "b.json", turns("many", "a", "ours", [7], error=1), "2029-01-01")

    report.main([write_run(tmp_path / "a.json", FITS), earlier, "--write", f"--docs={tmp_path}"])

    text = page.read_text("utf-8")
    assert "| ours | 1 (1.000) | 4 (1.100) † | 1× |" in text
    assert "| peer | 8 (1.050) | 2 (1.000) | 2× |" in text
    assert "Suite `many`, 2030-01-01, A CPU, 2 threads." in text
    blank = {"many": "", "libraries": ""}
    assert report.rewritten(text, blank) == report.rewritten(PAGE.read_text("utf-8"), blank)


@pytest.mark.parametrize(("longer", "cells"), [(0.14, ["4"]), (0.09, ["–"])])
def test_an_iteration_is_what_a_longer_fit_adds_and_never_negative(tmp_path, capsys, longer, cells):
    benchmarks = [
        *turns("iteration", "a", "peer", [0.1], asked=2, iterations=2),
        *turns("iteration", "a", "peer", [longer], asked=14, iterations=12),
    ]
    report.main([write_run(tmp_path / "a.json", benchmarks)])
    assert re.findall(r"\| peer \| (\S+)", capsys.readouterr().out) == cells


def test_growth_is_drawn(tmp_path):
    shutil.copy(PAGE, tmp_path)
    benchmarks = [
        *turns("growth-n", "1k, 4, 2", "x", [1]),
        *turns("growth-n", "1M, 4, 2", "x", [9]),
    ]
    report.main([write_run(tmp_path / "a.json", benchmarks), "--write", f"--docs={tmp_path}"])
    assert (tmp_path / "pictures" / "iterations-n.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("busy_cores", [0, 0.8])
def test_a_run_on_a_busy_machine_is_marked(tmp_path, capsys, busy_cores):
    report.main([write_run(tmp_path / "a.json", FITS, busy_cores=busy_cores)])
    assert ("Other work kept" in capsys.readouterr().out) == (busy_cores > 0)


def test_a_rehearsal_never_reaches_the_manual(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "ROOT", tmp_path)
    with pytest.raises(SystemExit, match="only rehearsals"):
        report.main([write_run(tmp_path / "a.json", FITS, rehearsal=True), "--write"])
