"""A rule's named inputs or outputs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


class Files:
    """Paths by name. An unknown name is an error, so a rule declares an absent file as `[]`."""

    def __init__(self, named_files: Any, subdirectory: str = "") -> None:
        path_lists = {
            name: [value] if isinstance(value, str) else value
            for name, value in named_files.items()
        }
        self._paths_by_name = {
            name: [path.parent / subdirectory / path.name for path in map(Path, paths)]
            for name, paths in path_lists.items()
        }

    def __getattr__(self, name: str) -> Path:
        return self.get_paths(name)[0]

    def get_paths(self, name: str) -> list[Path]:
        if name not in self._paths_by_name:
            declared = ", ".join(self._paths_by_name)
            raise AttributeError(f"the rule declares no file named {name!r}, only: {declared}")
        return self._paths_by_name[name]

    def read_optional[Result](self, name: str, read: Callable[[Path], Result]) -> Result | None:
        return read(paths[0]) if (paths := self.get_paths(name)) else None
