"""A Parquet table with a document attached and a checksum over both.

The attachment lies between the columns and the footer, where Parquet readers never look. In the
footer, a million rows of data would slow every reader down, and some would refuse the file.
See docs/reference/file-format.md.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bayesrun.arrays import Array
from bayesrun.errors import BayesrunError, DataError

FORMAT = 1
MAX_ATTACHED_BYTES = 16 * 10**9  # unpacked
_FORMAT_KEY = "bayesrun.format"
_MAGIC = b"PAR1"
_SIZE_BYTES, _CHECKSUM_BYTES = 8, 32
_ANY_WIDTH = {"thrift_string_size_limit": 2**31 - 1, "thrift_container_size_limit": 2**31 - 1}


def write(
    file: BinaryIO, columns: Mapping[str, Array], document: Any, about: Mapping[str, Any]
) -> None:
    """Write the table, with `document` (JSON values and arrays) and `about` in its footer."""
    table = pa.Table.from_arrays([_to_arrow(values) for values in columns.values()], list(columns))
    lean = {"use_dictionary": False, "write_statistics": False, "store_schema": False}
    with pq.ParquetWriter(file, table.schema, compression="snappy", **lean) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_FORMAT_KEY: str(FORMAT), "bayesrun": json.dumps(about)})
    file.seek(-8, io.SEEK_END)
    start = file.seek(-_footer_size(file.read()), io.SEEK_END)
    footer, attachment = file.read(), _pack(document)
    file.seek(start)
    file.truncate()
    file.write(attachment)
    file.write(len(attachment).to_bytes(_SIZE_BYTES, "little"))
    file.seek(0)
    checksum = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
    checksum.update(footer)
    file.seek(0, io.SEEK_END)
    file.write(checksum.digest() + footer)


class Container:
    """A file that has passed its checksum. If its bytes are `given`, `path` only names it."""

    def __init__(self, path: Path, given: bytes | None = None) -> None:
        content = memoryview(given or _content(path))
        end = max(len(content) - _footer_size(content), _SIZE_BYTES + _CHECKSUM_BYTES)
        body, stated = content[: end - _CHECKSUM_BYTES], content[end - _CHECKSUM_BYTES : end]
        checksum = hashlib.sha256(body)
        checksum.update(content[end:])
        with reading(path):
            self._table = pq.ParquetFile(pa.BufferReader(content), **_ANY_WIDTH)
            intact = checksum.digest() == stated
            _check_format(path, self._table.metadata.metadata or {})
            if not intact:
                raise ValueError("it does not match its checksum")
            size = int.from_bytes(body[-_SIZE_BYTES:], "little")
            self.document = _unpack(body[-_SIZE_BYTES - size : -_SIZE_BYTES])

    def columns(self, positions: Sequence[int]) -> list[Array]:
        """The table's columns at these positions."""
        table = self._table.reader.read_all(column_indices=list(positions), use_threads=False)
        return [_from_arrow(column.combine_chunks()) for column in table.columns]


class DamagedError(DataError):
    """A file is not as bayesrun left it."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong with a file's contents is reported as damage."""
    try:
        yield
    except BayesrunError:
        raise
    except Exception as error:
        cause = str(error) if type(error) is ValueError else "part of it cannot be read"
        raise DamagedError(
            f"{path} is damaged, or was rewritten by another program: {cause}.\n"
            "Copy it again from where it was saved, or fit the model again."
        ) from error


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise _not_a_fit(path)
            file.seek(0)
            return file.read()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.\nCheck its name.") from None


def _check_format(path: Path, metadata: Mapping[bytes, bytes]) -> None:
    if _FORMAT_KEY.encode() not in metadata:
        raise _not_a_fit(path)
    stated = metadata[_FORMAT_KEY.encode()]
    if stated.isdigit() and int(stated) > FORMAT:
        raise DataError(
            f"{path} is in format {int(stated)}, from a newer bayesrun; this one reads up to "
            f"format {FORMAT}.\nUpgrade bayesrun to open it."
        )


def _not_a_fit(path: Path) -> DataError:
    return DamagedError(
        f"{path} is not a saved fit, or is damaged.\nGive a file that fit.save wrote, or a "
        "batch's folder. Data files go to model.fit."
    )


def _footer_size(ending: bytes | memoryview) -> int:
    return int.from_bytes(ending[-8:-4], "little") + 8


# pyarrow's own conversions import pandas, which takes longer than saving a fit.
def _to_arrow(values: Array) -> pa.Array:
    flat = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [None, pa.py_buffer(np.ascontiguousarray(flat))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _from_arrow(column: pa.Array) -> Array:
    if pa.types.is_boolean(column.type):
        return np.from_dlpack(column.cast(pa.uint8())).astype(bool)
    return np.from_dlpack(column)


def _pack(document: Any) -> bytes:
    packed, members = io.BytesIO(), dict[int, str]()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:

        def attach(value: Array | np.generic) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if id(value) not in members:
                members[id(value)] = f"{len(members)}.npy"
                with archive.open(members[id(value)], "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, value, allow_pickle=False)
            return {"$array": members[id(value)]}

        text = json.dumps(document, default=attach)
        with archive.open("fit.json", "w", force_zip64=True) as member:
            member.write(text.encode())
    return packed.getvalue()


def _unpack(attachment: memoryview) -> Any:
    with zipfile.ZipFile(io.BytesIO(attachment)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_ATTACHED_BYTES:
            raise ValueError(f"its data would take over {MAX_ATTACHED_BYTES / 1e9:g} GB")
        arrays = {
            name: np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
        return json.loads(
            archive.read("fit.json"),
            object_hook=lambda value: arrays[value["$array"]] if "$array" in value else value,
        )
