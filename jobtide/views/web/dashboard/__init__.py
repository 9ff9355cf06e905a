"""The dashboard: one page, which asks once a second for what it shows.

Nothing is pushed and nothing is kept for a tab, so a slow one holds up nobody. An event costs a look at its
decisions. Whatever walks the store does so in slices, and only the sampling runs while nobody is looking.
"""

from jobtide.views.web.dashboard.dashboard import Dashboard

__all__ = ["Dashboard"]
