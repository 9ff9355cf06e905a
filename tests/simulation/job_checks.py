"""P1 to P5, judged by what really happens to Jobs and messages, which the engine doesn't see.

Of P5 this can say little. The simulated monitor has no way to touch a message, so all that is checked is
that the core never asks for one. What the real connectors do to a broker is in `tests/connectors`.
"""

from jobtide.pipeline.commands import DispatchMessage, SettleMessage, TakeMessages
from jobtide.pipeline.store.job import FINISHED, Phase
from tests.simulation.promises import expect
from tests.simulation.setting import CLAIM_TIMEOUT_S

# The slowest that news of a Job's end, the create of its successor and its retries can be, end to end.
_SLACK_S = 12
_PROBING_SPARES_MAX = 4  # of about 40 Jobs; `test_probing` checks the average
_HINDRANCES = ("broker", "api", "process", "pause")


class JobChecks:
    def __init__(self, setting, faults):
        self._setting, self._faults = setting, faults
        self._rules = setting.jobs.scaled_job.rules
        self.is_exact = setting.tap or bool(self._rules.claimed_when)
        self._spares_max = self._rules.jobs_min + (0 if self.is_exact else _PROBING_SPARES_MAX)
        self._excused_at = 0.0  # when a waiting message last had a reason to have no Job
        self._lost_pods = set()
        self._failure_rounds, self._failed_at = 0, 0.0
        faults.on_end = self._excuse_spares
        self._execute, setting.jobs.execute = setting.jobs.execute, self._check_command
        self._end, setting.kubelet.end = setting.kubelet.end, self._note_end

    def after_step(self, output):
        for command in output.commands:
            touches = isinstance(command, TakeMessages | DispatchMessage | SettleMessage)
            expect(not touches, "P5", f"{type(command).__name__} outside dispatch")
        self._check_the_books()
        self.check()

    def check(self):
        setting, unused = self._setting, self._count_unused()
        spares = unused - len(setting.queue.ready)
        replacements = self._rules.jobs_min * self._faults.suffered["edit"]  # of outdated warm Jobs
        if spares > self._spares_max + replacements:
            expect(False, "P1", f"{unused} workers wait for {len(setting.queue.ready)} messages")
        if spares >= 0:
            return
        now = setting.agenda.now
        if setting.jobs.unfinished >= self._rules.jobs_max:
            self._excused_at = now
        since = max(setting.queue.ready[unused].published_at, self._excused_at)
        waited_s = min(now - since, self._faults.calm_s(*_HINDRANCES))
        backoff_s = 2**self._failure_rounds - 1
        if waited_s > CLAIM_TIMEOUT_S + _SLACK_S + backoff_s:
            expect(False, "P2", f"a message has had no Job on its way for {waited_s:.0f} s")

    def _count_unused(self):
        """Workers that have yet to take a message, whether they run or are still to come."""
        unused, workers = 0, self._setting.kubelet.workers
        for job in self._setting.jobs.jobs.values():
            for slot in () if job.record.ended else job.slots:
                if slot.pod.phase == "Failed":
                    self._note_loss(slot)
                    unused += bool(job.retries)
                elif slot.pod.phase != "Succeeded":
                    unused += slot.name not in workers or not workers[slot.name].messages
        return unused

    def _note_loss(self, slot):
        if slot.pod.uid in self._lost_pods:
            return
        self._lost_pods.add(slot.pod.uid)
        now = self._excused_at = self._setting.agenda.now
        # Its message is back before the failure shows, and so gets a spare Job where the first retries too.
        self._spares_max += bool(slot.job.retries)
        if not slot.pod.disrupted and now > self._failed_at + 1:
            self._failure_rounds, self._failed_at = self._failure_rounds + 1, now

    def _note_end(self, worker, *, succeeded, disrupted=False):
        """A warm worker that overtook an older one and then ends looks like one that tired of waiting."""
        others = self._setting.kubelet.workers.values()
        if succeeded and self._rules.jobs_min and not self._rules.claimed_when:
            self._spares_max += any(
                not each.messages and each.started_at < worker.started_at for each in others
            )
        self._end(worker, succeeded=succeeded, disrupted=disrupted)

    def _excuse_spares(self, part):
        """Where the evidence is ambiguous, a spare Job is better than a stranded message."""
        setting = self._setting
        if part == "process":
            # A Job that is running at a restart may be taken for one that has its work.
            self._spares_max += min(setting.jobs.unfinished, 3)
        elif part == "broker" and not self._rules.claimed_when:
            # So may one that was booting while the queue couldn't be read.
            self._spares_max += min(sum(not each.messages for each in setting.kubelet.workers.values()), 3)

    def _check_command(self, command):
        jobs, killed = self._setting.jobs, self._setting.kubelet.killed_at_work
        before, unfinished = len(killed), jobs.unfinished
        outcome = self._execute(command)
        expect(len(killed) == before, "P3", f"{killed[before:]} had work, and was deleted")
        expect(jobs.unfinished <= self._rules.jobs_max, "P4", f"{jobs.unfinished} Jobs are unfinished")
        if jobs.unfinished < unfinished:  # withdrawn, and so no longer on its way
            self._excused_at = self._setting.agenda.now
        return outcome

    def _check_the_books(self):
        store = self._setting.store
        for state in () if store.unlisted else store.scaled_jobs.values():
            ledger, jobs = state.ledger, state.jobs.values()
            unfinished = sum(job.phase not in FINISHED for job in jobs)
            expect(state.unfinished == unfinished, "books", "the count of unfinished Jobs is off")
            expect(ledger.room_total == sum(ledger.room.values()), "books", "the total of room is off")
            phases = {each.name: each.phase for job in jobs for each in job.workers or (job,)}
            running = {name for name in ledger.room if phases.get(name) is Phase.RUNNING}
            expect(running == set(ledger.open), "books", "the running Jobs with room are not the open ones")
            over = [name for name in ledger.room if phases.get(name) in (None, *FINISHED, Phase.ENDING)]
            expect(not over, "books", "a Job that is over has room")

    def check_settled(self):
        setting = self._setting
        left = sum(not message.done for message in setting.world.messages)
        expect(not left, "P2", f"{left} messages were never done")
        known = sum(state.unfinished for state in setting.store.scaled_jobs.values())
        real = setting.jobs.unfinished
        expect(known == real, "liveness", f"jobtide counts {known} unfinished Jobs of {real}")
        expect(self._count_unused() >= self._rules.jobs_min, "liveness", "fewer workers than the minimum")
