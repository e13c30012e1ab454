"""Run another package's installed tests, with some of the names in them bound to ours.

This file is also the plugin of the pytest process that does so.
"""

import importlib.util
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

_REQUEST = "BORROWED_TESTS"
_outcomes = {}


def run_borrowed(module, names, *options):
    """Return the outcome of each case: "passed", "skipped" or its error.

    `names` gives the dotted name of our object for each of the module's globals to replace. Only
    cases that use one of these are run: in their code, or as a parameter.
    """
    file = Path(importlib.util.find_spec(module).origin)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "outcomes.json")
        request = {_REQUEST: json.dumps([names, str(report)])}
        paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-p", __name__, "-p", "no:cacheprovider"]
        done = subprocess.run(
            [*command, "--tb=line", "--assert=plain", *options, "--pyargs", module],
            cwd=folder, env=os.environ | request | paths, capture_output=True, text=True,
        )  # fmt: skip
        assert report.exists() and done.returncode in (0, 1), f"{file}: {done.stdout}{done.stderr}"
        return json.loads(report.read_text())


def pytest_collection_modifyitems(items):
    names, module = json.loads(os.environ[_REQUEST])[0], items[0].module
    ours = {name: pkgutil.resolve_name(dotted) for name, dotted in names.items()}
    by_identity = {id(getattr(module, name)): value for name, value in ours.items()}
    kept = []
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        replaced = {k: by_identity[id(v)] for k, v in parameters.items() if id(v) in by_identity}
        parameters.update(replaced)
        if replaced or not names.keys().isdisjoint(item.function.__code__.co_names):
            kept.append(item)
    vars(module).update(ours)
    items[:] = kept


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        error = report.failed and report.longrepr.reprcrash.message
        _outcomes[report.nodeid.partition("::")[2]] = error or report.outcome


def pytest_sessionfinish():
    Path(json.loads(os.environ[_REQUEST])[1]).write_text(json.dumps(_outcomes))
