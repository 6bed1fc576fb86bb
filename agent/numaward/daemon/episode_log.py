"""Logs the start, the worsening and the end of each episode as a line of JSON, so that it outlives the node."""

import json
import logging
import time

from numaward.model.history import Episode, Event
from numaward.report.findings import event_json

_log = logging.getLogger(__name__)


def log_episode(event: Event, episode: Episode) -> None:
    _log.info("%s", json.dumps(event_json(event, episode, time.time())), extra={"bare": True})
