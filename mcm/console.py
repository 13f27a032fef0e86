"""What the commands share: absl's flag handling, and errors with no traceback."""

import logging
import sys
from collections.abc import Callable

from absl import app

from mcm.errors import InputError, McmError


def run_command(
    main: Callable[[], None], parse: Callable[[list[str]], list[str]] = app.parse_flags_with_usage
) -> None:
    def checked_main(arguments: list[str]) -> None:
        if len(arguments) > 1:
            raise InputError(f"Unexpected argument {arguments[1]!r}. Write flags as --name=value.")
        # absl would otherwise show every library's progress notes.
        logging.getLogger().setLevel(logging.WARNING)
        logging.getLogger("absl").setLevel(logging.WARNING)
        main()

    try:
        app.run(checked_main, flags_parser=parse)
    except McmError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        print("\nInterrupted. A run resumes when its command is repeated.", file=sys.stderr)
        sys.exit(130)
