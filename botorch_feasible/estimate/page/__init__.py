"""The report: one HTML page for whoever signs a design off. Each module writes its sections."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path

from botorch_feasible.estimate.page import (
    answer,
    calls,
    drivers,
    markup,
    signoff,
    specification,
    trust,
)
from botorch_feasible.estimate.page.subject import Subject
from botorch_feasible.estimate.report import Report

__all__ = ["Subject", "write"]


def write(subject: Subject, summarise: Callable[[], Report], path: str | os.PathLike[str]) -> Path:
    """Whole or not at all. A path that will not do is refused before anything is computed."""
    target = _checked(path, subject)
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        try:
            draft.touch(exist_ok=False)
        except OSError as error:
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
        draft.write_text(_page(subject, summarise()), "utf-8", errors="backslashreplace")
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()
    return Path(path).expanduser()


def _checked(path: str | os.PathLike[str], subject: Subject) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must name the HTML file to write, got {path!r}.")
    target, study = Path(path).expanduser().resolve(), subject.study
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name the HTML file to write, but {target} is no plain file.")
    if study and study.journal and study.journal.resolve() == target:
        raise ValueError(f"path must name the HTML file to write, but {target} is the journal.")
    return target


def _page(subject: Subject, summary: Report) -> str:
    if subject.of_failure:
        findings = [drivers.ways_to_fail(subject, summary)]
    else:
        findings = [signoff.section(subject, summary), drivers.picture(subject)]
    sections = [
        answer.section(subject),
        *findings,
        drivers.section(subject, summary),
        specification.section(subject.problem),
        answer.figures(subject, summary),
        trust.unseen_results(subject),
        trust.convergence(subject),
        trust.versions(subject),
        calls.section(subject),
    ]
    return markup.document(answer.title(subject), sections)
