"""One function for each command that opens a study."""

import io
import json
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from pandas import DataFrame

from botorch_feasible.files.sheets import as_csv
from botorch_feasible.files.studyfile import StudyFile
from botorch_feasible.study import Study
from botorch_feasible.study.frames import with_ids
from botorch_feasible.study.status import Status


def run(options: Namespace) -> None:
    file = StudyFile(options.file)
    simulator, study, jobs = file.command(), _open(options, file), options.jobs
    # One call at a time needs no pool, and a seed then repeats the study.
    with _ending_as_by_ctrl_c(), ThreadPoolExecutor(jobs) if jobs > 1 else nullcontext() as pool:
        try:
            estimate = study.run(
                simulator,
                options.max_calls,
                batch_size=jobs,
                executor=pool,
                timeout=file.timeout,
                progress=not options.quiet,
            )
        except RuntimeError as error:
            if len(study.ids) < options.max_calls or "no result yet" not in str(error):
                raise
            raise RuntimeError(
                f"The budget is spent, with no result: failed and retracted calls count too. "
                f"Raise --max-calls above {len(study.ids)}."
            ) from None
    print(estimate)


def ask(options: Namespace) -> None:
    study = _open(options)
    count = len(study.ask(options.n))
    _print(_pending(study).tail(count))
    if count < options.n:
        print(f"Only {count} rows are left to try.", file=sys.stderr)


def tell(options: Namespace) -> None:
    study = _open(options)
    receipt = study.tell_file(options.results, options.sheet)
    print(
        f"Taken: {len(receipt.taken)} results. Passed over: {receipt.repeated} rows that were "
        f"told before, and {receipt.blank} with no result.",
        flush=True,
    )
    print(Status(study).progress())


def status(options: Namespace) -> None:
    own = Status(_open(options, reading=True))
    print(json.dumps(own.figures(), indent=2) if options.json else own)


def report(options: Namespace) -> None:
    study, page = _open(options, reading=True), options.output or options.file.with_suffix(".html")
    if page.is_file() and page.suffix.lower() not in (".html", ".htm"):
        raise FileExistsError(f"{page} exists and is no HTML page, so it is left as it is.")
    study.conclude()
    study.estimate().report(page)
    print(f"Wrote {page}.")


def cancel(options: Namespace) -> None:
    if options.all == bool(options.ids):
        raise ValueError("Give either the ids to cancel, or --all.")
    study = _open(options)
    study.cancel(ids=(ids := options.ids or study.pending_ids))
    print(f"Cancelled: {len(set(ids))} rows. Pending: {len(study.pending)}.")


def retract(options: Namespace) -> None:
    if not (options.ids or options.call or options.failed):
        raise ValueError("Give the ids to retract, or --call, or --failed.")
    study = _open(options)
    if unknown := set(options.ids) - set(study.ids):
        raise ValueError(f"The id {min(unknown)} has no result to retract.")
    calls = {i for i, own in enumerate(study.ids) if own in options.ids} | set(options.call)
    calls |= set(study.failures if options.failed else ())
    if calls := calls - set(study.retracted):
        study.retract(*sorted(calls))
    print(f"Retracted: {len(calls)} calls.")


def export(options: Namespace) -> None:
    study, what = _open(options, reading=True), options.what
    problem = study.problem
    if what == "calls":
        frame = with_ids(problem, study.to_frame(), id=study.ids, call=range(len(study.ids)))
    elif what == "pending":
        frame = _pending(study)
    elif what == "designs":
        frame = problem.to_frame(study.estimate().sample(options.n))
    elif what == "nearest":
        frame = problem.to_frame(study.estimate().nearest().design)
    else:
        frame = problem.to_frame(getattr(study.estimate(), what)(level=options.level))
    _print(frame)


def _open(options: Namespace, file: StudyFile | None = None, reading: bool = False) -> Study:
    file = file or StudyFile(options.file)
    settings = file.options | {"device": options.device}
    # A look starts no journal, which would tie the file to the inputs that it has now.
    if reading and not settings["path"].exists():
        del settings["path"]
    return Study(file.problem, **settings)


def _pending(study: Study) -> DataFrame:
    return with_ids(study.problem, study.problem.to_frame(study.pending), id=study.pending_ids)


def _print(frame: DataFrame) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(as_csv(frame))


@contextmanager
def _ending_as_by_ctrl_c() -> Iterator[None]:
    """A scheduler's signal, or a closed terminal, would otherwise leave the programs running."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # A script's background jobs start with Ctrl-C ignored.
            handlers: dict[int, Any] = {signal.SIGINT: signal.default_int_handler}
            for number in filter(
                None, (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP"))
            ):
                if signal.getsignal(number) == signal.SIG_DFL:
                    handlers[number] = lambda *_: signal.raise_signal(signal.SIGINT)
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
