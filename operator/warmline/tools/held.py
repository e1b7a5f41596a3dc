"""The activator's figures, as `doctor` and `explain` write them."""

from warmline.api.status import ActivatorStatus
from warmline.wording import format_count


def held_in_words(held: ActivatorStatus) -> str:
    parts = [f"{format_count(held.held_connections, 'connection')} held now", f"{held.passed_on:,} passed on"]
    if held.mean_wait and held.longest_wait:
        parts[-1] += f" after a mean wait of {held.mean_wait} (longest {held.longest_wait})"
    parts += [f"{held.refused:,} refused", f"{held.abandoned:,} closed by the client"]
    return f"{', '.join(parts)}; attainment leaves out these waits"
