"""P6 to P8.

Nobody can heed news that is still on its way. So room is counted as a command is sent, by what the watches
have told until then, and held against jobtide if the command takes effect. All else goes by the truth.
"""

from jobtide.connectors.kubernetes.nodes.decode.nodes import decode_node
from jobtide.pipeline.node_commands import DeleteNode, EvictPods, MarkNode, RemoveMachine
from tests.simulation.promises import BrokenPromiseError, expect
from tests.simulation.setting import COLLECT_S, CORES, THEIR_TAINT

_BOOKING_S = 600
_REOPENING_S = 9  # a round, and a write that is lost three times
_REFUSAL_PAUSE_S = 10
_STALL_MAX_S = 200  # with nothing ending: a budget may hold a drain up for 2 minutes
_FOR_NOTHING = ("EvictionStalled", "Forbidden", "PoolAtMinimum", "DisruptionBudget")  # as reasons to reopen
_HINDRANCES = ("api", "process")


def _cores(pods):
    return sum("cpu" in dict(pod.needs.requests) and pod.gone_by is None for pod in pods)


class NodeChecks:
    def __init__(self, setting, faults):
        self._setting, self._faults, self._nodes = setting, faults, setting.nodes
        self._sent = {}  # by the command's identity: it, and what was known of the room
        self._wrong_since = {}  # by node and reason to reopen it
        self._decoded = {}  # by version
        self._moved_at = {}  # by node: when a pod or a volume was last seen on its way off it
        self._evicted_from = set()  # nodes, in their present drains
        self._execute, setting.nodes.execute = setting.nodes.execute, self._check_command

    def drain_of(self, name):
        manifest = self._nodes.objects["Node"].get(name)
        if manifest is None:
            return None
        version = manifest["metadata"]["resourceVersion"]
        if version not in self._decoded:
            self._decoded[version] = decode_node(manifest).marks.drain
        return self._decoded[version]

    def after_step(self, output):
        for each in output.decisions:
            if each.type == "node.reopen" and each.subject in self._evicted_from:
                self._evicted_from.remove(each.subject)
                is_excused = each.data["reason"] not in _FOR_NOTHING or self._faults.calm_s("api") < 130
                expect(
                    is_excused,
                    "P6",
                    f"pods of {each.subject} were evicted for nothing: {each.data['message']}",
                )
        for command in output.commands:
            if isinstance(command, EvictPods | DeleteNode | RemoveMachine | MarkNode):
                self._sent[id(command)] = (command, *self._known_room())

    def _known_room(self):
        """The cores that open nodes have left after pending pods, the cores booked, and any blindness."""
        state = self._setting.store.scale_down
        cluster, now = state.cluster, self._setting.agenda.now
        is_open = [name for name, node in cluster.nodes.items() if not node.unschedulable]
        free = sum(CORES - _cores(cluster.bound.get(name, {}).values()) for name in is_open)
        bookings = [
            each for each in cluster.facts.bookings.values() if now < each.provisioned_at + _BOOKING_S
        ]
        booked = sum(each.pod_sets[0].count for each in bookings)
        return free - _cores(cluster.unbound.values()), booked, state.blind

    def _check_command(self, command):
        nodes, name = self._nodes, command.subject
        pods, was_given_back, before = nodes.pods_on(name), self._is_given_back(name), len(nodes.evicted)
        volumes, outcome = _volumes_on(nodes, name), self._execute(command)
        if id(command) not in self._sent:
            return outcome
        _, spare, booked, blind = self._sent.pop(id(command))
        if evicted := nodes.evicted[before:]:
            self._check_evictions(evicted)
            self._evicted_from.add(name)
            expect(name not in nodes.kept, "P6", f"pods of {name} were evicted, and its removal is refused")
            expect(not blind, "P6", f"{name} was drained while the watches were down")
            expect(
                spare >= len(evicted), "P6", f"{len(evicted)} pods of {name} were evicted, and {spare} fit"
            )
            expect(spare - booked >= len(evicted), "P7", f"the pods of {name} were evicted into booked room")
        if self._is_given_back(name) and not was_given_back:
            expect(not pods, "P8", f"{name} was given back with pods on it")
            expect(not volumes, "P8", f"{name} was given back with a volume attached")
            if name not in self._setting.their_cordons:
                expect(not blind, "P7", f"{name} was given back while the watches were down")
                expect(spare >= 0, "P6", f"{name} was given back, and {-spare} pending pods have no place")
                expect(spare >= booked, "P7", f"{name} was given back, and {spare} of {booked} booked fit")
        self._check_their_marks(name)
        return outcome

    def _check_evictions(self, evicted):
        for pod in evicted:
            expect(not pod.protection.mark, "P6", f"{pod.name} was evicted despite {pod.protection.mark}")
            expect(not pod.needs.tolerations, "P6", f"{pod.name} was evicted, and can come straight back")
            waits = pod.owner_kind == "Job" and self._setting.policy["runningJobs"] == "Wait"
            expect(not waits, "P3", f"{pod.name} is a Job's, and was evicted")

    def _is_given_back(self, name):
        drain = self.drain_of(name)
        is_gone = name not in self._nodes.objects["Node"] or name in self._nodes.machines_removed
        return is_gone or bool(drain and drain.is_over)

    def _check_their_marks(self, name):
        if manifest := self._nodes.objects["Node"].get(name):
            expect(manifest["spec"]["taints"] == [THEIR_TAINT], "P8", f"another's taint has left {name}")
            is_lifted = name in self._setting.their_cordons and not manifest["spec"].get("unschedulable")
            expect(not is_lifted, "P8", f"another's cordon has left {name}")

    def check(self):
        """No node stays closed for long after jobtide could have known better."""
        now, calm_s = self._setting.agenda.now, self._faults.calm_s(*_HINDRANCES)
        wrong = [(name, why) for name in self._nodes.objects["Node"] if (why := self._why_reopen(name, now))]
        self._wrong_since = {key: self._wrong_since.get(key, now) for key in wrong}
        limit_s = _REOPENING_S + _REFUSAL_PAUSE_S * ("api_refuses_token" in self._faults.suffered)
        for (name, why), since in self._wrong_since.items():
            if min(now - since, calm_s) > limit_s:
                raise BrokenPromiseError("P8", f"{name} stays cordoned, though {why}")

    def _why_reopen(self, name, now):
        nodes, drain = self._nodes, self.drain_of(name)
        if name in self._setting.their_cordons or not nodes.objects["Node"][name]["spec"].get(
            "unschedulable"
        ):
            return None
        if drain is None:
            return "nothing on it says why"
        if self._is_given_back(name):
            is_uncollected = name not in nodes.machines_removed and now > drain.since + COLLECT_S
            is_needed = nodes.objects["ScaleDownPolicy"] and nodes.pods_on("") and drain.cordoned
            return "nobody collects it, and a pod is pending" if is_uncollected and is_needed else None
        pods = nodes.pods_on(name)
        if not nodes.objects["ScaleDownPolicy"]:
            return "its policy is gone"
        if any(pod.protection.mark for pod in pods):
            return "a protected pod is on it"
        if nodes.pods_on("") and len(pods) < CORES:
            return "a pod is pending"
        if drain.phase == "waiting":
            return None
        if any(pod.gone_by for pod in pods) or (_volumes_on(nodes, name) and not pods):
            self._moved_at[name] = now
        moved_at = max(drain.since, self._moved_at.get(name, 0))
        return "its drain gets nowhere" if now > moved_at + _STALL_MAX_S else None

    def is_draining(self):
        drains = map(self.drain_of, self._nodes.objects["Node"])
        return any(drain and drain.phase in ("settling", "evicting", "removing") for drain in drains)

    def check_settled(self):
        setting, nodes = self._setting, self._nodes
        known = setting.store.scale_down.cluster
        pods = {pod.name: pod for each in (known.unbound, *known.bound.values()) for pod in each.values()}
        is_alike = pods == nodes.pods and set(known.nodes) == set(nodes.objects["Node"])
        expect(is_alike, "liveness", "jobtide's picture of the cluster is not the cluster")
        staying = [name for name in nodes.objects["Node"] if not self._is_given_back(name)]
        for name in staying:
            drain, has_job = self.drain_of(name), any(pod.owner_kind == "Job" for pod in nodes.pods_on(name))
            expect(not drain or (drain.phase == "waiting" and has_job), "P8", f"{name} is left half drained")
        empty = [name for name in staying if not nodes.pods_on(name) and name not in nodes.kept]
        waiting = [name for name in staying if self.drain_of(name)]
        is_lean = not empty or len(staying) - len(waiting) <= max(
            setting.policy["minNodes"], setting.pool_min
        )
        expect(is_lean or self._is_room_needed(staying, empty), "liveness", f"{empty} stay, though empty")

    def _is_room_needed(self, staying, empty):
        """For the pods of a node that goes instead, once its Jobs end."""
        return any(self.drain_of(name) for name in staying) and len(empty) == 1

    def check_no_mark_is_left(self):
        for name, manifest in self._nodes.objects["Node"].items():
            if not self._is_given_back(name):
                is_theirs = name in self._setting.their_cordons
                is_cordoned = bool(manifest["spec"].get("unschedulable"))
                expect(is_cordoned == is_theirs, "P8", f"{name} is cordoned with no policy")
                expect(not manifest["metadata"].get("annotations"), "P8", f"a mark is left on {name}")


def _volumes_on(nodes, node):
    return [
        name for name, each in nodes.objects["VolumeAttachment"].items() if each["spec"]["nodeName"] == node
    ]
