# SPDX-License-Identifier: GPL-2.0-only
"""report.json, which has the latest result of every case, by benchmark."""

from __future__ import annotations

import json
from datetime import date
from pathlib import Path
from typing import Any

Result = dict[str, Any]
Report = dict[str, list[Result]]


def cases_in(run_path: Path) -> list[Result]:
    return list(json.loads(run_path.read_text())["cases"])


def add(report_path: Path, run_path: Path) -> None:
    """A case that has run again replaces its earlier self. Each keeps its own setting."""
    report: Report = json.loads(report_path.read_text()) if report_path.exists() else {}
    run = json.loads(run_path.read_text())
    setting = run["setting"] | {"date": date.today().isoformat()}
    cases = {result["case"]: result for result in report.get(run_path.stem, [])}
    cases |= {result["case"]: result | {"setting": setting} for result in run["cases"]}
    report[run_path.stem] = list(cases.values())
    report_path.write_text(json.dumps(report, indent=1) + "\n")
