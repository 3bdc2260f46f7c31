"""Which tabs are offered, and which of them is active."""

from liveprof.tui.feeds.feed import Feed, Program
from liveprof.tui.tabs.registry import ALL_TABS, PROCESS_TABS, SIMULATION_TABS
from liveprof.tui.tabs.tab import Tab
from liveprof.tui.view import EMPTY_VIEW, View


class TabSet:
    def __init__(self, feed: Feed, program: Program | None, shows_simulation: bool) -> None:
        self.all = {kind: kind(feed, program) for kind in ALL_TABS}
        self.shows_simulation = shows_simulation
        self.offered: list[Tab] = []
        self.active_index = 0
        self._offer_wanted(EMPTY_VIEW)

    @property
    def active(self) -> Tab:
        return self.offered[self.active_index]

    @property
    def labels(self) -> list[str]:
        return [tab.label for tab in self.offered]

    def activate(self, index: int) -> None:
        self.active_index = index
        for tab in self.all.values():
            tab.display = tab is self.active
        self.active.take_focus()

    def update(self, view: View) -> bool:
        """Returns whether it has switched between the tabs of a process and of a simulation."""
        shows_simulation = bool(view.whole.simulations) or (
            self.shows_simulation and view.other_clock is None
        )
        if has_switched := shows_simulation != self.shows_simulation:
            self.shows_simulation, self.offered, self.active_index = shows_simulation, [], 0
        self._offer_wanted(view)
        return has_switched

    def _offer_wanted(self, view: View) -> None:
        """Once offered, a tab stays, though a replay may go back to before it had anything."""
        tabs = (self.all[k] for k in (SIMULATION_TABS if self.shows_simulation else PROCESS_TABS))
        self.offered += [tab for tab in tabs if tab not in self.offered and tab.is_wanted(view)]
