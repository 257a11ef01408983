"""Prints the scalars that TensorBoard finds in a folder, for tests/library/reports.rs."""

import json
import sys
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(json.loads(Path(sys.argv[1]).read_text())).Reload()
tags = events.Tags()["scalars"]
print(json.dumps({tag: [(it.step, it.value) for it in events.Scalars(tag)] for tag in tags}))
