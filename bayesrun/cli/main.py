"""Runs a command, and turns errors into messages and exit statuses."""

import sys
import warnings
from collections.abc import Sequence
from pkgutil import resolve_name

from bayesrun.cli.arguments import parser
from bayesrun.errors import BayesrunError, ConvergenceWarning, EngineError

GOOD, ENGINE_FAILED, BAD_INPUT, UNTRUSTED, INTERRUPTED = 0, 1, 2, 3, 130
# Each takes the arguments, and says whether its result can be trusted.
_COMMANDS = {
    "batch": "batch:batch",
    "check": "check:check",
    "compare": "commands:compare",
    "course": "commands:course",
    "doctor": "doctor:doctor",
    "fit": "fit:fit_command",
    "prior": "fit:prior",
    "render": "commands:render",
    "setup": "doctor:setup",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return its exit status."""
    args, extra = (top := parser()).parse_known_args(argv)
    if extra:
        is_bare = "data" in args and not extra[0].startswith("-")
        cure = "\nData are given as --data FILE or --set N=24." if is_bare else ""
        top.error(f"unrecognized arguments: {' '.join(extra)}{cure}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # commands say it themselves
            trusted = resolve_name(f"bayesrun.cli.{_COMMANDS[args.command]}")(args)
        sys.stdout.flush()
    except BayesrunError as error:
        print(error, file=sys.stderr)
        return ENGINE_FAILED if isinstance(error, EngineError) else BAD_INPUT
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        sys.stdout = sys.stderr
        return GOOD
    except OSError as error:
        print(f"{error.filename or 'bayesrun'}: {error.strerror or error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("Out of memory. Keep fewer draws (--draws, --thin) or variables.", file=sys.stderr)
        return ENGINE_FAILED
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return INTERRUPTED
    return GOOD if trusted else UNTRUSTED
