"""`python -m botorch_feasible` is the command `botorch-feasible`."""

from botorch_feasible.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
