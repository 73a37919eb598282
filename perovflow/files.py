"""Paths and text as users give them, and writing that survives a crash."""

import errno
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

Where = str | os.PathLike[str]


def is_disk_fault(error: BaseException) -> bool:
    """Whether the disk is full or may not be written."""
    causes = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES
    return isinstance(error, OSError) and error.errno in causes


def decoded(data: bytes) -> str:
    """With any line ends as \\n."""
    from bs4.dammit import UnicodeDammit

    text = data and UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return re.sub("\r\n?", "\n", text or "")


def write_whole(path: Path, content: str | bytes) -> None:
    """After any crash the file is whole, or as it was."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("PEROVFLOW_CACHE") or user_cache_path("perovflow"))
