"""From files to a typed table, and from predictions back to a submission."""

from stacker.data.dataset import Dataset
from stacker.data.files import Files, find_files
from stacker.data.reading import read_frame
from stacker.data.schema import Schema
from stacker.data.submission import write_submission

__all__ = ["Dataset", "Files", "Schema", "find_files", "read_frame", "write_submission"]
