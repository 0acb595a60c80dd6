import threading

from runners.worker.backlog import Backlog, Job


def order_of(jobs, limit=1):
    """The order in which jobs start, if they all arrive while their user's first one runs."""
    backlog, started = Backlog(limit), []

    def run(job):
        started.append(job.turn_id)
        backlog.forget(job)
        if job is jobs[0]:
            for later in jobs[1:]:
                backlog.submit(later, run)

    backlog.submit(jobs[0], run)
    assert len(backlog) == 0
    return started


def test_another_tree_does_not_wait_for_a_thousand_children():
    wide = [Job(1, "wide", f"child {number}") for number in range(1000)]

    started = order_of([*wide, Job(1, "small", "first turn")])

    assert started.index("first turn") == 2
    assert [name for name in started if name != "first turn"] == [job.turn_id for job in wide]


def test_a_user_with_nothing_running_starts_past_the_limit():
    jobs = [Job(1, "a", "1"), Job(1, "b", "2"), Job(2, "c", "3")]

    assert order_of(jobs) == ["1", "3", "2"]


def test_a_waiting_job_is_kept_once():
    assert order_of([Job(1, "a", "1"), Job(1, "a", "2"), Job(1, "a", "2")]) == ["1", "2"]


def test_many_threads_run_every_job_and_keep_to_the_limit():
    backlog, running, most, done = Backlog(3), set(), [], []

    def run(job):
        running.add(job)
        most.append(len(running))
        threading.Event().wait(0.001)
        running.remove(job)
        done.append(job)

    jobs = [Job(1, f"tree {number % 7}", str(number)) for number in range(200)]
    threads = [threading.Thread(target=backlog.submit, args=[job, run]) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert sorted(done) == sorted(jobs)
    assert max(most) <= 3
