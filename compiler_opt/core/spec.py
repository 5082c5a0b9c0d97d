"""Names what a policy sees and what it may do."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from compiler_opt.core.errors import SpecMismatchError


@dataclasses.dataclass(frozen=True)
class Spec:
    """A problem's named features and named actions. They bind by name, never by position."""

    problem: str
    features: tuple[str, ...]
    actions: tuple[str, ...]

    def columns_in(self, offered: Sequence[str], provider: str, remedy: str) -> list[int]:
        """Returns where each of our features stands in `offered`; other names are ignored."""
        position = {name: index for index, name in enumerate(offered)}
        missing = [name for name in self.features if name not in position]
        if missing:
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise SpecMismatchError(
                f"The policy needs feature {missing[0]!r}{more}, which {provider} does not "
                f"provide. {remedy}"
            )
        return [position[name] for name in self.features]
