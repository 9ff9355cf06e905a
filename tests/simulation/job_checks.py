"""P1 to P5 and P9 for one ScaledJob, judged by what really happens, which the engine doesn't see.

Of P5 this can say little. The simulated monitor has no way to touch a message, so all that is checked is
that the core never asks for one. What the real connectors do to a broker is in `tests/connectors`.
"""

from collections import Counter

from jobtide.pipeline.commands import DispatchMessage, SettleMessage, TakeMessages
from jobtide.pipeline.store.job import FINISHED, Phase
from tests.simulation.faults import PARTS
from tests.simulation.promises import expect
from tests.simulation.tenant import CLAIM_TIMEOUT_S, FLAWS, is_broken

# The slowest that news of a Job's end, the create of its successor and its retries can be, end to end.
_SLACK_S = 12
_EFFECT_S = CLAIM_TIMEOUT_S + _SLACK_S  # for which a fault can still bring a spare Job
_ESTIMATING_SPARES_MAX = 4  # of about 40 Jobs; `test_probing` checks the average
_AMBIGUOUS_SPARES_MAX = 3
_VERDICT_S = 15
_HINDRANCES = ("broker", "api", "process", "pause")
_CRASH_REASONS = ("CrashLoopBackOff", "ContainerFailed", "PoisonMessage")


class SpareBound:
    """Each fault excuses a fixed number of spare workers. What is unused, or gone, lapses."""

    def __init__(self, always):
        self._always = always
        self._excuses = []  # when each lapses, and for how many
        self._left_over = self._peak = 0
        self._review_at = 0.0

    def excuse(self, now, spares):
        self._excuses.append((now + _EFFECT_S, spares))

    def at(self, now, spares):
        self._peak = max(self._peak, spares - self._always)
        if now >= self._review_at:
            lapsed = sum(count for until, count in self._excuses if until <= now)
            self._excuses = [each for each in self._excuses if each[0] > now]
            self._left_over = min(self._left_over + lapsed, self._peak)
            self._review_at, self._peak = now + _EFFECT_S, 0
        return self._always + self._left_over + sum(count for _, count in self._excuses)


class JobChecks:
    def __init__(self, setting, tenant, faults):
        self._setting, self._tenant, self._faults, self._agenda = setting, tenant, faults, setting.agenda
        self._rules = tenant.jobs.scaled_job.rules
        is_exact = tenant.workload.tap or self._rules.claimed_when
        self._bound = SpareBound(self._rules.jobs_min + (0 if is_exact else _ESTIMATING_SPARES_MAX))
        self._excused_at = 0.0  # when a waiting message last had a reason to have no Job
        self._succeeded = Counter()
        self._lost = set()  # attempts
        self._failure_rounds, self._failed_at = 0, 0.0
        self._troubled_since = None
        self._poison, self._poisoned_at = None, []  # the latest such message, and when workers died of it
        self._crash, tenant.kubelet.crash = tenant.kubelet.crash, self._note_crash
        self._template = self._rules.template
        self._execute, tenant.jobs.execute = tenant.jobs.execute, self._check_command
        self._end, tenant.kubelet.end = tenant.kubelet.end, self._note_end

    def expect(self, condition, promise, what):
        expect(condition, promise, f"{self._tenant.name}: {what}")

    def after_step(self, output):
        for command in () if self._tenant.dispatcher else output.commands:
            if isinstance(command, TakeMessages | DispatchMessage | SettleMessage):
                self.expect(command.scaled_job != self._tenant.name, "P5", f"{command} outside dispatch")
        self._check_the_books()

    def check(self):
        tenant, now = self._tenant, self._agenda.now
        if self._template != (template := tenant.jobs.scaled_job.rules.template):
            self._template, self._troubled_since, self._excused_at = template, None, now
            self._bound.excuse(now, self._rules.jobs_min)  # outdated warm Jobs are replaced before they go
        unused, waiting = self._count_unused(), len(tenant.queue.ready)
        if tenant.dispatcher:
            unused = 0  # each has its own message
        elif (spares := unused - waiting - self._count_blocked()) > self._bound.at(now, spares):
            self.expect(False, "P1", f"{unused} workers wait for {waiting} messages")
        self._check_verdict(now)
        if tenant.dispatcher:
            self._check_messages()
        if unused >= waiting or is_broken(tenant.jobs):
            return
        most = self._rules.jobs_max
        if tenant.kind == "partitions":  # each is one Job's for as long as that runs
            most = min(most, sum(map(bool, tenant.queue.partitions)))
        # A broken Job that surely has no work must make room.
        jobs = [job for job in tenant.jobs.jobs.values() if not job.record.ended]
        if sum(not is_broken(job) or not self._is_plainly_idle(job) for job in jobs) >= most:
            self._excused_at = now
        since = max(tenant.queue.ready[unused].published_at, self._excused_at)
        waited_s = min(now - since, self._faults.calm_s(*_HINDRANCES))
        if waited_s > _EFFECT_S + 2**self._failure_rounds - 1:
            self.expect(False, "P2", f"a message has had no Job on its way for {waited_s:.0f} s")

    def _check_messages(self):
        """Each has ended once, or is still kept somewhere; and those of a key run in order."""
        tenant, dispatcher = self._tenant, self._tenant.dispatcher
        dead, succeeded = Counter(map(id, dispatcher.dead_letters)), self._succeeded
        kept = set(map(id, (*tenant.queue.ready, *dispatcher.in_hand.values(), *dispatcher.secrets.values())))
        for key in map(id, tenant.workload.messages):
            ends = dead[key] + succeeded[key]
            self.expect(
                ends == 1 or (not ends and key in kept), "dispatch", f"a message has ended {ends} times"
            )
        if self._rules.is_ordered:
            working = [each for worker in tenant.kubelet.workers.values() for each in worker.messages]
            firsts = {each.key: each for each in reversed(tenant.workload.messages) if not each.done}
            in_turn = all(each.done or each is firsts[each.key] for each in working)
            self.expect(in_turn, "dispatch", "a message has overtaken another of its key")

    def _count_blocked(self):
        """Messages that wait behind another in their partition."""
        return sum(max(len(each) - 1, 0) for each in getattr(self._tenant.queue, "partitions", ()))

    def _is_plainly_idle(self, job):
        hidden = self._tenant.pods in ("init", "sidecar", "elsewhere") or self._tenant.dispatcher
        return not hidden and job.behaviour.stuck != "ContainerCreating"

    def _count_unused(self):
        """Workers that have yet to take a message and can, whether they run or are still to come."""
        unused, workers = 0, self._tenant.kubelet.workers
        for job in self._tenant.jobs.jobs.values():
            for slot in () if job.record.ended else job.slots:
                pod = slot.pod
                if pod.phase == "Failed" or pod.crashed:
                    self._note_loss(slot)
                    again = job.retries or (job.behaviour.restarts and slot.restarts > pod.restarts)
                    unused += bool(again) and not is_broken(job)
                elif pod.phase != "Succeeded" and not is_broken(job):
                    unused += slot.name not in workers or not workers[slot.name].messages
        return unused

    def _note_loss(self, slot):
        if (attempt := (slot.pod.uid, slot.pod.restarts)) in self._lost:
            return
        self._lost.add(attempt)
        now = self._excused_at = self._agenda.now
        # Its message is back before the failure shows, and so gets a spare Job where the first retries too.
        self._bound.excuse(now, not is_broken(slot.job) and (slot.job.retries > 0 or slot.restarts > 0))
        if not slot.pod.disrupted and now > self._failed_at + 1:
            self._failure_rounds, self._failed_at = self._failure_rounds + 1, now

    def _note_end(self, worker, *, succeeded, disrupted=False):
        """A warm worker that overtook an older one and then ends looks like one that tired of waiting."""
        others = self._tenant.kubelet.workers.values()
        if succeeded:
            self._troubled_since = None
            self._succeeded.update(map(id, worker.messages))
            if self._rules.jobs_min and not self._rules.claimed_when:
                overtook = any(not each.messages and each.started_at < worker.started_at for each in others)
                self._bound.excuse(self._agenda.now, overtook)
        self._end(worker, succeeded=succeeded, disrupted=disrupted)

    def _note_crash(self, worker):
        for message in worker.messages:
            if message.poison and not self._tenant.dispatcher:  # there it goes to the dead letters
                earlier = self._poisoned_at if message is self._poison else []
                self._poison, self._poisoned_at = message, [*earlier, self._agenda.now]
        self._crash(worker)

    def after_fault(self, name):
        """Where the evidence is ambiguous, a spare Job is better than a stranded message."""
        # A Job that ran at a restart, or booted while its queue couldn't be read, may be taken to have work.
        if PARTS[name] == "process":
            self._bound.excuse(self._agenda.now, min(self._tenant.jobs.unfinished, _AMBIGUOUS_SPARES_MAX))
        elif PARTS[name] == "broker" and not self._rules.claimed_when:
            booting = sum(not each.messages for each in self._tenant.kubelet.workers.values())
            self._bound.excuse(self._agenda.now, min(booting, _AMBIGUOUS_SPARES_MAX))
        elif name in FLAWS:
            self._excused_at = self._agenda.now

    def _check_verdict(self, now):
        """P9, by the status that is in the cluster."""
        tenant, ready = self._tenant, self._ready()
        if ready["reason"] in _CRASH_REASONS:
            self.expect(self._lost, "P9", f"nothing has crashed, and Ready says: {ready['message']}")
        if len(self._poisoned_at) >= 3 and self._poison.poison:
            for_s = min(now - self._poisoned_at[2], self._faults.calm_s(*_HINDRANCES))
            self.expect(
                for_s < _VERDICT_S or ready["status"] == "False", "P9", "Ready, though a message fails"
            )
        if not is_broken(tenant.jobs) or not (tenant.queue.ready or tenant.dispatcher):
            self._troubled_since = None
        elif self._troubled_since is None:
            current = [job for job in tenant.jobs.jobs.values() if job.record.template == self._template]
            seen = (pod for job in current if not job.record.managed_elsewhere for pod in job.pods)
            self._troubled_since = now if any(pod.stuck or pod.crashed for pod in seen) else None
        elif min(now - self._troubled_since, self._faults.calm_s(*_HINDRANCES)) > _VERDICT_S:
            for_s = now - self._troubled_since
            self.expect(ready["status"] == "False", "P9", f"Ready, though pods have failed for {for_s:.0f} s")
            is_named = f"Job {tenant.name}-" in ready["message"] or ready["reason"] == "CreateFailing"
            self.expect(is_named, "P9", f"no Job is named: {ready}")

    def _ready(self):
        conditions = self._tenant.jobs.manifest.get("status", {}).get("conditions", ())
        unwritten = {"status": "Unknown", "reason": "", "message": ""}
        return next((each for each in conditions if each["type"] == "Ready"), unwritten)

    def _check_command(self, command):
        jobs, killed = self._tenant.jobs, self._tenant.kubelet.killed_at_work
        before, unfinished, created = len(killed), jobs.unfinished, jobs.created
        outcome = self._execute(command)
        self.expect(len(killed) == before, "P3", f"{killed[before:]} had work, and was deleted")
        self.expect(jobs.unfinished <= self._rules.jobs_max, "P4", f"{jobs.unfinished} Jobs are unfinished")
        if jobs.unfinished < unfinished:  # withdrawn, and so no longer on its way
            self._excused_at = self._agenda.now
        if jobs.created > created:
            self.check()
        return outcome

    def _check_the_books(self):
        store = self._setting.store
        if state := None if store.unlisted else store.scaled_jobs.get(self._tenant.name):
            unfinished = sum(job.phase not in FINISHED for job in state.jobs.values())
            self.expect(state.unfinished == unfinished, "books", "the count of unfinished Jobs is off")
            ledger, jobs = state.ledger, state.jobs.values()
            self.expect(ledger.room_total == sum(ledger.room.values()), "books", "the total of room is off")
            phases = {each.name: each.phase for job in jobs for each in job.workers or (job,)}
            running = {name for name in ledger.room if phases.get(name) is Phase.RUNNING}
            self.expect(
                running == set(ledger.open), "books", "the running Jobs with room aren't the open ones"
            )
            over = [name for name in ledger.room if phases.get(name) in (None, *FINISHED, Phase.ENDING)]
            self.expect(not over, "books", "a Job that is over has room")

    def clear_wrecks(self):
        """What a person does with the Jobs that jobtide must leave, since they may hold a message."""
        jobs = self._tenant.jobs
        for job in [job for job in jobs.jobs.values() if not job.record.ended]:
            is_dead = job.behaviour.sidecar and job.pod.crashed
            if is_dead or (is_broken(job) and not self._is_plainly_idle(job)):
                jobs.delete_job(job)
                self._excused_at = self._agenda.now

    def check_settled(self):
        tenant = self._tenant
        left = sum(not message.done for message in tenant.workload.messages)
        self.expect(not left, "P2", f"{left} messages were never done")
        known, real = self._setting.store.scaled_jobs[tenant.name].unfinished, tenant.jobs.unfinished
        self.expect(known == real, "liveness", f"jobtide counts {known} unfinished Jobs of {real}")
        self.expect(
            self._count_unused() >= self._rules.jobs_min, "liveness", "fewer workers than the minimum"
        )
        self.expect(self._ready()["status"] == "True", "P9", f"work succeeds, and it says {self._ready()}")
