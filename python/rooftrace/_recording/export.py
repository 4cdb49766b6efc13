"""From a stopped profiler to a compressed trace with our key in it."""

import gzip
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .folder import Finished, publish
from .job import Job
from .metadata import KEY

# The training waits while we compress, and higher levels take several times as long.
COMPRESSION_LEVEL = 3
CHUNK_BYTES = 1 << 20


class Export:
    """The profiler's own JSON, in a temporary folder."""

    def __init__(self, profiler: Any) -> None:
        # A TemporaryDirectory would also be removed by any forked child that ends.
        self._folder = Path(tempfile.mkdtemp(prefix="rooftrace-"))
        self._file = self._folder / "trace.json"
        try:
            profiler.export_chrome_trace(str(self._file))
        except BaseException:
            self.discard()
            raise

    def compress(self, path: Path, metadata: Mapping[str, Any] | None, renames: Mapping[str, str]) -> None:
        """`renames` gives ranges new names.

        The key is written here because `add_metadata_json` turns backslashes into slashes, which breaks any escaped
        string, and does nothing once the profiler has stopped.
        """
        with path.open("xb") as raw, gzip.GzipFile("", "wb", COMPRESSION_LEVEL, raw) as file:
            for index, chunk in enumerate(self._chunks()):
                for old, new in renames.items():
                    chunk = chunk.replace(json.dumps(old).encode(), json.dumps(new).encode())
                if index == 0 and metadata is not None:
                    member = f'{{\n  "{KEY}": {json.dumps(metadata, allow_nan=False)},'
                    chunk = chunk.replace(b"{", member.encode(), 1)
                file.write(chunk)

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _chunks(self) -> Iterator[bytes]:
        """Whole lines, so that no name is cut in two."""
        with self._file.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk + file.readline()


def save(
    trace: Export,
    folder: Path,
    job: Job,
    metadata: Mapping[str, Any],
    *,
    capture: Export | None = None,
    renames: Mapping[str, str] | None = None,
) -> Path:
    """Writes the files under hidden names, and names them once they are whole. Returns where the trace went."""
    folder.mkdir(parents=True, exist_ok=True)
    hidden_trace = folder / f".{uuid.uuid4().hex}.partial"
    hidden_capture = folder / f".{uuid.uuid4().hex}.partial"
    try:
        trace.compress(hidden_trace, metadata, renames or {})
        if capture is None:
            return publish(Finished(hidden_trace, None), folder, job)
        capture.compress(hidden_capture, None, {})
        return publish(Finished(hidden_trace, hidden_capture), folder, job)
    finally:
        hidden_trace.unlink(missing_ok=True)
        hidden_capture.unlink(missing_ok=True)
