"""The command line for running one of liveprof's own modules in another process."""

import sys

# The helper gets our `sys.path`, so that no module in the working directory can shadow one of ours.
_PROGRAM = (
    "import sys; sys.path[:] = {path!r}; from {module} import main; sys.exit(main(*sys.argv[1:]))"
)


def helper_command(module: str, *arguments: str) -> list[str]:
    """The helper calls the module's `main` with the arguments, and exits with what it returns."""
    return [sys.executable, "-c", _PROGRAM.format(path=sys.path, module=module), *arguments]
