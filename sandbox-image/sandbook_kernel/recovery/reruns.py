"""The supervisor's part in a resume that runs this sandbox's own cells again."""

from __future__ import annotations

import os

from ..transport import codec, descriptors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .scratch_files import SetAside


class Reruns:
    def __init__(self) -> None:
        # Under landlock it is the real path of /tmp, below which the workspace can never lie.
        temporary = os.environ.get("SANDBOOK_TEMPORARY", "/tmp")
        # With their devices, since the user's workspace may later be mounted over one.
        self._folders = {folder: os.stat(folder).st_dev for folder in (os.getcwd(), temporary) if os.path.isdir(folder)}
        # The user's mounts, and the packages where they are copied in.
        self._spared = [*codec.loads(os.environ.pop("SANDBOOK_MOUNTS", "[]").encode()), f"{temporary}/.packages"]
        # When each cell first began, by its number.
        self._began: dict[int, int] = {}
        self._set_aside: SetAside | None = None

    def prepare_files(self, cell: int, is_of_a_resume: bool, worker: int) -> list[str]:
        """Before any cell. Gives a line for each file that could not be put back as it was."""
        if is_of_a_resume and cell in self._began:
            self._go_back_to(self._began[cell], worker)
            return []
        notes = self.bring_files_back(worker)
        self._began[cell] = descriptors.file_clock()
        return notes

    def _go_back_to(self, moment: int, worker: int) -> None:
        from .scratch_files import SetAside

        try:
            self._set_aside = self._set_aside or SetAside(self._folders, self._spared)
        except OSError:
            return  # There is no place for them, so the files stay where they are.
        self._set_aside.bring_back(moment, worker)

    def bring_files_back(self, worker: int) -> list[str]:
        set_aside = self._set_aside
        self._set_aside = None
        return set_aside.finish(worker) if set_aside else []
