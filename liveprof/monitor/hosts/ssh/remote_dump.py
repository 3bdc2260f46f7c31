"""Has the agent on another host look once at its processes."""

import threading

from liveprof.errors import LiveprofError
from liveprof.monitor.hosts.ssh.channel import SILENCE_SECONDS, messages_from
from liveprof.monitor.hosts.ssh.connection import SshConnection
from liveprof.protocol import codec
from liveprof.protocol.batch import Batch


def dump_of(connection: SshConnection) -> tuple[list[Batch], list[str]]:
    """Returns the batches and the problems. `connection` must be open, and is closed."""
    batches, host = [], connection.host
    watchdog = threading.Timer(SILENCE_SECONDS, connection.kill)
    watchdog.start()
    try:
        connection.sender.send({"dump": list(connection.pids)})
        for message in messages_from(connection.descriptor):
            match message:
                case {"columns": _}:
                    batches.append(codec.decode_batch(message))
                case {"dumped": tuple(problems)}:
                    return batches, [f"On {host}: {each}" for each in problems]
                case {"fault": str(fault)}:
                    raise LiveprofError(fault)
        cause = f"{connection.last_error_line() or 'It gives no answer'}."
    except LiveprofError as error:
        cause = str(error)
    finally:
        watchdog.cancel()
        connection.close()
    return batches, [f"On {host}: {cause}"]
