"""Finding a node for a pod.

Destinations are tried in a fixed order. The first `keepers` of them are expected to stay, and take pods
in turn, as the real scheduler spreads them; that also leaves the most choice for pods with anti-affinity.
The others are filled one by one, and only with what no keeper takes.

A node that has turned a pod down for a lasting reason is struck off for all pods of that fit, so a full
cluster isn't searched again for each of them. One that has passed the fixed predicates isn't asked again.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from jobtide.pipeline.records.nodes.pod import Pod
from jobtide.strategies.nodes.model import Model
from jobtide.strategies.nodes.predicates import STATIC_ORDER, Check, Predicate
from jobtide.strategies.nodes.topology import Host

_PREPARING_WORK = 12


def fit_of(pod: Pod) -> tuple[object, ...]:
    """All that a lasting predicate may look at."""
    needs = pod.needs
    return (needs.requests, needs.tolerations, needs.node_terms, needs.ports, pod.pinned_to)


@dataclass(slots=True)
class _Shortlist:
    viable: bytearray  # 1 for each destination that isn't struck off
    vetted: bytearray  # 1 for each that has passed the fixed predicates
    lasting: dict[str, Check | None]  # by predicate: prepared once, since they are the same for all of a fit
    objections: dict[str, Predicate] = field(default_factory=dict)


class Placer:
    """While it is in use, an open node loses no pod but those that `find` is told are tentative."""

    def __init__(self, model: Model, destinations: Sequence[Host], keepers: int = 0) -> None:
        self._model = model
        self._destinations = destinations
        self._keepers = keepers
        self._turn = 0
        self._open = bytearray(b"\1" * len(destinations))
        self._by_fit: dict[tuple[object, ...], _Shortlist] = {}
        self._by_needs: dict[tuple[str, str], _Shortlist] = {}  # the same, by a key that is quicker to hash
        self._work = 0

    def take_work(self) -> int:
        domain_counts = self._model.domain_counts
        work, self._work, domain_counts.work = self._work + 2 * domain_counts.work, 0, 0
        return work

    def fits(self, pod: Pod, host: Host, order: Sequence[Predicate]) -> bool:
        self._work += _PREPARING_WORK
        return all(check(host) for each in order if (check := each.prepare(self._model, pod)))

    def known_objections(self, pod: Pod) -> list[Predicate]:
        """Empty unless every destination has been struck off for such a pod."""
        shortlist = self._shortlist(pod)
        return [] if 1 in shortlist.viable else list(shortlist.objections.values())

    def find(
        self, pod: Pod, order: Sequence[Predicate], tentative: Container[str] = ()
    ) -> Host | list[Predicate]:
        """A node, or the predicates that ruled them all out. Nodes in `tentative` may yet be changed back."""
        self._work += _PREPARING_WORK
        model, shortlist, keepers, turn = self._model, self._shortlist(pod), self._keepers, self._turn
        viable, vetted, lasting = shortlist.viable, shortlist.vetted, shortlist.lasting
        checks, unfixed = [], []
        for each in order:
            if check := lasting[each.name] if each.lasting else each.prepare(model, pod):
                checks.append((check, each))
                if not each.fixed:
                    unfixed.append((check, each))
        objections: dict[str, Predicate] = {}
        for start, end in ((turn, keepers), (0, turn), (keepers, len(viable))):
            position = viable.find(1, start, end)
            while position >= 0:
                host = self._destinations[position]
                self._work += 2
                if not host.closed:
                    for check, predicate in unfixed if vetted[position] else checks:
                        if not check(host):
                            objections[predicate.name] = predicate
                            if predicate.lasting and host.name not in tentative:
                                viable[position] = 0
                                shortlist.objections[predicate.name] = predicate
                            elif not vetted[position]:
                                vetted[position] = _no_fixed_from(checks, predicate)
                            break
                    else:
                        vetted[position] = 1
                        if position < keepers:
                            self._turn = position + 1
                        return host
                elif host.name not in tentative:
                    viable[position] = self._open[position] = 0
                position = viable.find(1, position + 1, end)
        return list((shortlist.objections | objections).values())

    def _shortlist(self, pod: Pod) -> _Shortlist:
        key = (pod.needs.key, pod.pinned_to)
        shortlist = self._by_needs.get(key)
        if shortlist is None:
            lasting = {each.name: each.prepare(self._model, pod) for each in STATIC_ORDER if each.lasting}
            fresh = _Shortlist(self._open.copy(), bytearray(len(self._open)), lasting)
            shortlist = self._by_fit.setdefault(fit_of(pod), fresh)
            self._by_needs[key] = shortlist
        return shortlist


def _no_fixed_from(checks: list[tuple[Check, Predicate]], failed: Predicate) -> bool:
    """Whether all the fixed predicates ran, and passed, before this one failed."""
    for _, predicate in reversed(checks):
        if predicate.fixed or predicate is failed:
            return not predicate.fixed
    return False
