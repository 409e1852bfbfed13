"""Opens binary formats with their usual libraries. The command's reader takes all other files."""

import os
import zipfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ._frames import Column, Frame
from ._reporting import warn
from .errors import Error, FailedPrecondition, InvalidArgument


@dataclass(frozen=True)
class TableFile:
    """Delimited text or .npy, for the command's reader."""

    path: str
    contents: bytes | None = None  # If set, `path` is only a name.


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def _collect_arrays(path: str, arrays: Mapping[str, Any], names: Sequence[Hashable]) -> Frame:
    """Makes a column of each vector, and of each column of a matrix, that has one value a row.

    The row count is the longest axis of the arrays in `names` or, failing that, of all.
    """
    shapes = {name: [size for size in np.shape(each) if size != 1] for name, each in arrays.items()}
    shapes = {name: shape for name, shape in shapes.items() if shape}
    requested = [shapes[str(name)] for name in names if str(name) in shapes]
    row_count = max((max(shape) for shape in requested or shapes.values()), default=0)
    columns, excluded = [], []
    for name, shape in shapes.items():
        if shape == [row_count]:
            columns.append(Column(name, np.ravel(arrays[name])))
        elif len(shape) == 2 and row_count in shape:
            matrix = np.squeeze(arrays[name])
            for index, values in enumerate(matrix.T if shape[0] == row_count else matrix):
                columns.append(Column(f"{name}_{index + 1}", values))
        else:
            excluded.append(f"{name} {tuple(shape)}")
    if not columns:
        raise InvalidArgument(f"{path} has no vector or matrix of rows; it has {excluded[:20]}")
    if excluded:
        warn(f"{path}: excluded {excluded[:20]}, which are not columns of {row_count} rows")
    return Frame(columns, row_count, name=path)


def _read_arrow(path: str, names: Sequence[Hashable]) -> Any:
    return import_module("pyarrow.feather").read_table(path)


def _read_parquet(path: str, names: Sequence[Hashable]) -> Any:
    return import_module("pyarrow.parquet").read_table(path)


def _read_netcdf(path: str, names: Sequence[Hashable]) -> Any:
    import_module("netCDF4")
    return import_module("xarray").load_dataset(path, decode_coords="all")


def _read_hdf5(path: str, names: Sequence[Hashable]) -> Any:
    h5py = import_module("h5py")
    with h5py.File(path, "r") as file:
        items: dict[str, Any] = {}
        file.visititems(items.__setitem__)
        if any("pandas_type" in item.attrs for item in items.values()):
            raise InvalidArgument(f"{path} was written by pandas; give fit pandas.read_hdf(path)")
        arrays = {
            name: item
            for name, item in items.items()
            if isinstance(item, h5py.Dataset) and not name.startswith("#")  # MATLAB's references.
        }
        if "_NCProperties" in file.attrs or any(each.is_scale for each in arrays.values()):
            return _read_netcdf(path, names)
        for name in [name for name, array in arrays.items() if array.dtype.names]:
            records = arrays.pop(name)[()]
            arrays |= _get_fields(name, records, arrays)
        return _collect_arrays(path, arrays, names)


def _get_fields(name: str, records: Any, existing: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a structured array. One whose name is taken is qualified with `name`."""
    return {
        f"{name}/{field}" if field in existing else field: records[field]
        for field in records.dtype.names
    }


def _read_matlab(path: str, names: Sequence[Hashable]) -> Any:
    arrays: dict[str, Any] = {}
    for name, value in import_module("scipy.io").loadmat(path, simplify_cells=True).items():
        if isinstance(value, dict):
            arrays |= {f"{name}.{field}": each for field, each in value.items()}
        elif not name.startswith("__"):
            arrays[name] = value
    return _collect_arrays(path, arrays, names)


def _read_npz(path: str, names: Sequence[Hashable]) -> Any:
    with np.load(path) as archive:
        return _collect_arrays(path, dict(archive), names)


def _read_excel(path: str, names: Sequence[Hashable]) -> Any:
    """As text, so that titles and rows of units are recognized as in the sheet saved as CSV."""
    import_module("openpyxl")
    pandas = import_module("pandas")
    with pandas.ExcelFile(path, engine="openpyxl") as workbook:
        if len(workbook.sheet_names) > 1:
            warn(f"{path}: only the first sheet, {workbook.sheet_names[0]!r}, is read")
        cells = pandas.read_excel(workbook, header=None, dtype=object)
    return TableFile(path, cells.to_csv(header=False, index=False).encode())


# The first bytes of each format, the extra that installs its libraries, and its reader.
_FORMATS: list[tuple[bytes | tuple[bytes, ...], str, Callable[[str, Any], Any]]] = [
    (b"PAR1", "parquet", _read_parquet),
    (b"ARROW1", "parquet", _read_arrow),
    ((b"CDF\x01", b"CDF\x02", b"CDF\x05"), "netcdf", _read_netcdf),
    ((b"\x89HDF", b"MATLAB 7.3 MAT"), "hdf5", _read_hdf5),
    (b"MATLAB 5.0 MAT", "matlab", _read_matlab),
    (b"PK\x03\x04", "excel", _read_excel),
]


def open_file(file: str | os.PathLike[str], names: Sequence[Hashable]) -> Any:
    """Returns a TableFile, a frame or a Dataset. `names` are the columns that the user named."""
    path = os.path.expanduser(file)
    if not Path(path).is_file():  # A pipe can be read only once, and the reader reports errors.
        return TableFile(path)
    with open(path, "rb") as stream:
        prefix = stream.read(16)
    for magic, extra, read in _FORMATS:
        if not prefix.startswith(magic):
            continue
        try:
            if read is _read_excel:
                with zipfile.ZipFile(path) as archive:
                    if all(name.endswith(".npy") for name in archive.namelist()):
                        read = _read_npz
            return read(path, names)
        except ImportError as error:
            raise FailedPrecondition(
                f"reading {path} needs the package {error.name}: pip install 'driftfield[{extra}]'"
            ) from error
        except (Error, Warning, MemoryError):
            raise
        except Exception as error:  # Each library has its own classes for a corrupt file.
            raise InvalidArgument(f"cannot read {path}: {error}") from error
    return TableFile(path)
