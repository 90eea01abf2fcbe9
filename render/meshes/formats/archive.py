"""The zip archives that 3MF and ZAE files are."""

import io
import zipfile
from urllib.parse import unquote

from render.meshes.polygons import UnreadableError
from render.meshes.resources import Picture

MAX_MEMBER_BYTES = 2**31


class Archive:
    """Names may have any letter case, a leading slash and the escapes of a URL."""

    def __init__(self, data: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        self._entries = {_key(entry.filename): entry for entry in reversed(self._zip.infolist())}
        self.names = self._zip.namelist()

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._entries

    def read(self, name: str) -> bytes:
        if name not in self:
            raise UnreadableError(f"the archive has no {name or 'model'}")
        entry = self._entries[_key(name)]
        if entry.file_size > MAX_MEMBER_BYTES:
            raise UnreadableError(f"{name} unpacks to over {MAX_MEMBER_BYTES // 2**30} GB, which is the limit")
        try:
            return self._zip.read(entry)
        except (RuntimeError, EOFError, OSError) as error:  # A password, or a way of packing that is not known.
            raise UnreadableError(f"{name} cannot be unpacked ({error})") from error

    def picture(self, name: str) -> Picture:
        return Picture(name, self.read(name) if name in self else b"")


def _key(name: str) -> str:
    return unquote(name).replace("\\", "/").lstrip("/").lower()
