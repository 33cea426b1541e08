"""Paths: writing files whole or not at all, and finding files and a package's folder."""

from __future__ import annotations

import importlib.util
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npurig.device.errors import InputError

_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


class WriteError(InputError, OSError):
    """A file could not be written, and is as it was."""


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path that a user gave, where `~` means home."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (that raises on a file called ~draft)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that is an input or another output, under any name, or that cannot be replaced."""
    read = {_identity(each) for each in inputs}
    written = set()
    for output in outputs:
        with writing(output):
            if _is_stream(output):
                continue
            _check_replaceable(output)
        if (identity := _identity(output)) in read:
            raise InputError(f"{output} is read by this run, and would be overwritten; name another output")
        if identity in written:
            raise InputError(f"{output} is named for two outputs")
        written.add(identity)


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Gives an `OSError` that is raised inside the name that the user knows, and not a draft's."""
    try:
        yield
    except (WriteError, BrokenPipeError):
        raise
    except OSError as error:
        cause = error.strerror or str(error)
        failure = WriteError(f"{target}: cannot write it: {cause}")
        failure.strerror = cause
        raise failure from None


class Drafts:
    """The new contents of the files of one `atomic_files` block."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._files: list[tuple[Path, Path, Path]] = []  # the name given, the draft, the file behind any link
        self._streams: list[tuple[Path, Path]] = []

    @contextmanager
    def of(self, target: Path, *, keep_link: bool = True) -> Iterator[Path]:
        """Yield an empty file to write in place of `target`, whose mode and owner it has.

        Without `keep_link`, whatever has that name is replaced, as it must be in a folder that others can write to.
        Write arrays with `save_array`: `numpy.save` and `tofile` lose an error in a file's last bytes.
        """
        with writing(target):
            if keep_link and _is_stream(target):
                draft = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "draft")
                draft.touch()
                yield draft
                self._streams.append((target, draft))
                return
            real = Path(os.path.realpath(target)) if keep_link else target
            if keep_link:
                _check_replaceable(real)
            real.parent.mkdir(parents=True, exist_ok=True)
            draft = self._spare_name(real)
            draft.touch(exist_ok=False)
            if keep_link and real.exists():
                _copy_owner_and_mode(real, draft)
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())  # a full quota or a network disk may say no only now
            self._files.append((target, draft, real))

    def _spare_name(self, beside: Path) -> Path:
        path = beside.with_name(f".{uuid.uuid4().hex}.tmp")
        self._cleanup.callback(path.unlink, missing_ok=True)
        return path

    def _commit(self) -> None:
        for target, draft in self._streams:
            with writing(target), draft.open("rb") as source, target.open("ab") as stream:
                shutil.copyfileobj(source, stream)
        with ExitStack() as undo:
            for target, draft, real in self._files:
                with writing(target):
                    if len(self._files) > 1:
                        self._prepare_undo(real, undo)
                    draft.replace(real)
            undo.pop_all()

    def _prepare_undo(self, real: Path, undo: ExitStack) -> None:
        if not real.exists():
            undo.callback(real.unlink, missing_ok=True)
            return
        old = self._spare_name(real)
        try:
            os.link(real, old)
        except OSError:  # a file system without hard links
            shutil.copy2(real, old)
        undo.callback(old.replace, real)


@contextmanager
def atomic_files() -> Iterator[Drafts]:
    """Files that all change if the block ends well, and otherwise all stay as they were."""
    with ExitStack() as cleanup:
        drafts = Drafts(cleanup)
        yield drafts
        drafts._commit()


@contextmanager
def atomic_path(target: Path, *, keep_link: bool = True) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` if the block ends well. See `Drafts.of`."""
    with atomic_files() as drafts, drafts.of(target, keep_link=keep_link) as draft:
        yield draft


@contextmanager
def atomic_folder(target: Path) -> Iterator[Path]:
    """Yield a folder whose contents become those of `target`, which is new or empty, if the block ends well."""
    exists = target.is_dir()  # then it is filled and not replaced: it may be a shell's folder, or a mount point
    draft = (target if exists else target.parent) / f".{uuid.uuid4().hex}.tmp"
    with writing(target), ExitStack() as cleanup:
        draft.mkdir(parents=True)
        cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
        yield draft
        moves = [(each, target / each.name) for each in draft.iterdir()] if exists else [(draft, target)]
        with ExitStack() as undo:
            for source, destination in moves:
                source.rename(destination)
                undo.callback(destination.rename, source)
            undo.pop_all()


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor, which is written to and never replaced."""
    return str(path).startswith(_DESCRIPTORS) or (path.exists() and not path.is_file() and not path.is_dir())


def _check_replaceable(path: Path) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(path.stat().st_mode):
            raise IsADirectoryError("Is a directory")
        if not os.access(path, os.W_OK):
            raise PermissionError("it is read-only")


def _copy_owner_and_mode(old: Path, new: Path) -> None:
    status = old.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):  # only root may give a file away
            os.chown(new, owner, group)
    with suppress(PermissionError):  # a file system without modes
        new.chmod(stat.S_IMODE(status.st_mode))


def walk(folder: Path) -> Iterator[Path]:
    """Everything below a folder. A link is followed unless it leads back up, or to a folder that was seen."""
    real = folder.resolve()
    seen = {_identity(each) for each in (real, *real.parents)}
    for parent, folders, files in os.walk(folder, onerror=_refuse_unlisted, followlinks=True):
        names, folders[:] = sorted(folders, key=lambda name: (Path(parent, name).is_symlink(), name)), []
        for name in names:
            if (identity := _identity(Path(parent, name))) not in seen:
                seen.add(identity)
                folders.append(name)
        yield from (Path(parent, name) for name in (*folders, *files))


def _refuse_unlisted(error: OSError) -> None:
    if isinstance(error, PermissionError):
        raise InputError(f"{error.filename}: cannot look inside: {error.strerror}")


def files_under(folder: Path, *suffixes: str) -> list[Path]:
    """With the suffix in any case, and without the `._NAME` that macOS puts beside each file of an archive."""
    found = (each for each in walk(folder) if each.suffix.lower() in suffixes and not each.name.startswith("._"))
    return sorted(each for each in found if not each.is_dir())


def package_folder(name: str) -> Path:
    """Found without importing it, so that pytest can still rewrite the suites' assertions."""
    package = importlib.util.find_spec(name)
    assert package is not None
    return Path(str(package.origin)).parent
