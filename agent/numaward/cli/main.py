"""The entry point: lists the commands, and turns errors into one line and an exit status.

A command's file imports gRPC, YAML and other slow modules inside its function, so that `--help` stays quick.
"""

import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, NoReturn

import typer
from typer.core import TyperGroup, TyperOption

from numaward import __version__
from numaward.cli.output import note
from numaward.model.errors import AgentUnreachable, InputError

EXIT_BAD_INPUT = 2
EXIT_UNREACHABLE = 3

# Each is a function of that name, in a file of that name.
COMMANDS = (
    "diagnose",
    "top",
    "explain",
    "topology",
    "snapshot",
    "preflight",
    "plan",
    "simulate",
    "serve",
    "allocate",
    "allocations",
    "release",
    "exec",
)

_SETTINGS = {"exec": {"allow_interspersed_args": False}}  # what follows the program's name is the program's


def _print_version(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:  # during completion, zsh would run what is printed
        print(f"numaward {__version__}")
        raise typer.Exit


def _numaward(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Why is a pod slow, unpinned or rejected on this node?

    Exit status: 0 yes or done, 1 a well-formed no, 2 bad input or usage, 3 agent unreachable.
    """


def build(commands: Sequence[str] = COMMANDS) -> TyperGroup:
    app = typer.Typer(rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
    app.callback()(_numaward)
    for name in commands:
        app.command(name, context_settings=_SETTINGS.get(name))(
            getattr(import_module(f"numaward.cli.commands.{name}"), name)
        )
    group = typer.main.get_command(app)  # unlike get_group, it sets up shell completion
    assert isinstance(group, TyperGroup)
    for command in group.commands.values():
        for option in command.params:
            if isinstance(option, TyperOption):
                option.envvar = _variable(max(option.opts, key=len))
                option.show_envvar = True
    return group


def main() -> NoReturn:
    arguments = sys.argv[1:] or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack the characters of a name or a drawing
    try:
        group = build(arguments[:1] if arguments[0] in COMMANDS else COMMANDS)
        status = group.main(arguments, prog_name="numaward", standalone_mode=False)
        sys.stdout.flush()
    except InputError as error:
        _fail(str(error), EXIT_BAD_INPUT)
    except AgentUnreachable as error:
        _fail(str(error), EXIT_UNREACHABLE)
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "numaward"
        _fail(f"{error.format_message().rstrip('.')}; see `{command} --help`", EXIT_BAD_INPUT)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # a normal exit would try to flush again
    sys.exit(status or 0)


def _variable(flag: str) -> str:
    return "NUMAWARD_" + flag.lstrip("-").replace("-", "_").upper()


def _fail(message: str, status: int) -> NoReturn:
    """A variable is out of sight, and may be meant for another command, so one that the message is about is named."""
    typed = {argument.partition("=")[0] for argument in sys.argv}
    variables = {_variable(flag) for flag in re.findall(r"--[a-z-]+", message) if flag not in typed}
    unseen = sorted(name for name in variables if os.environ.get(name) and name not in message)
    note(message + "".join(f" ({name} is set)" for name in unseen))
    sys.exit(status)
