"""The errors that users are meant to read."""


class InputError(Exception):
    """Bad input or usage. The message is one line: the place, the cause and the way out."""


class AgentUnreachable(Exception):
    """No agent answered on the socket."""
