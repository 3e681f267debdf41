"""Match queued jobs to idle runners, and follow each job to its end."""

import threading
import time


class JobQueue:
    def __init__(self):
        self.changed = threading.Condition()  # guards all runners and jobs
        self.runners = []  # every one that was ever registered
        self.jobs = []
        self.history = []  # such as ("registered", runner name) and ("completed", job name), in order

    def record(self, what, name):
        with self.changed:
            self.history.append((what, name))
            self.changed.notify_all()

    def registered(self):
        return [runner for runner in self.runners if not runner.removed]

    def add(self, job):
        with self.changed:
            self.jobs.append(job)
            self.record("queued", job.name)

    def assign(self, runner):
        """Give a runner the oldest job that it can run, or return None. From then on it is busy."""
        for job in self.jobs:
            if job.status == "queued" and not job.runner and runner.can_run(job):
                job.runner, runner.job = runner, job
                self.record("assigned", job.name)
                return job
        return None

    def end_session(self, runner):
        """Take a runner offline. A job that it has not acquired yet goes back into the queue."""
        with self.changed:
            runner.session = ""
            if runner.job and runner.job.status == "queued":
                runner.job.runner, runner.job = None, None
            self.record("offline", runner.name)

    def complete(self, job, conclusion):
        with self.changed:
            if job.status == "completed":
                return
            job.status, job.conclusion, job.completed_at = "completed", conclusion, time.time()
            if job.runner:
                job.runner.removed = "finished"
            self.record("completed", job.name)
            job.completed.set()

    def cancel(self, job):
        with self.changed:
            job.cancel_requested = True
            if not job.runner:
                self.complete(job, "cancelled")
            self.changed.notify_all()

    def time_out(self, runner):
        with self.changed:
            self.end_session(runner)
            if runner.busy:
                runner.job.annotations.append({"message": "The self-hosted runner lost communication with the server."})
                self.complete(runner.job, "failure")
