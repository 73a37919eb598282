"""File locks on cluster file systems, where some mounts lock within one machine only."""

import socket
from pathlib import Path

import psutil

from perovflow.errors import StoreError

# NFS, Lustre and SMB mount options under which another machine does not see a lock.
LOCAL_LOCKS = {
    "nolock",
    "local_lock=all",
    "local_lock=posix",
    "local_lock=flock",
    "localflock",
    "nobrl",
}
NO_LOCKS = {"noflock"}


def _mount_options(folder: Path) -> set[str]:
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    # The last of equally deep mounts is the one on top.
    deepest = sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1:]
    return {option for mount in deepest for option in mount.opts.split(",")}


def require_locks(path: Path) -> None:
    """Refuses a file that two machines could write at once, each believing that it holds the lock.

    On such a mount the first machine to open the file keeps it.
    """
    options = _mount_options(path.resolve().parent)
    if options & NO_LOCKS:
        raise StoreError(
            f"{path.parent} is mounted without file locks. Use a folder on another file system."
        )
    owner, host = path.with_name(path.name + ".host"), socket.gethostname()
    if options & LOCAL_LOCKS and not owner.is_symlink():
        owner.symlink_to(host)  # atomic on every network file system
    if owner.is_symlink() and (holder := str(owner.readlink())) != host:
        raise StoreError(
            f"{path} is on a file system whose locks do not reach other machines, and is in use "
            f"by {holder}. Work from there, or delete {owner} once nothing runs there."
        )
