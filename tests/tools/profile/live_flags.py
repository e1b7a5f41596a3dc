from dataclasses import replace

from warmline.tools.flags import flags_in
from warmline.tools.profile.flags import LiveFlags


def live_flags(**values):
    return replace(LiveFlags.read(**{name: each.default for name, each in flags_in(LiveFlags).items()}), **values)
