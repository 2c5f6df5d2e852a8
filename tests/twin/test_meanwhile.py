import signal
import threading
import time

import pytest

from twin.threads import meanwhile


def for_ever():
    while True:
        time.sleep(0.001)


def test_a_job_runs_beside_the_block_and_is_done_after_it():
    started = threading.Event()
    with meanwhile(lambda: started.wait(30)) as job:
        started.set()
    assert job.result(timeout=0) is True


def test_a_jobs_error_is_raised_where_its_result_is_read():
    with meanwhile(lambda: 1 / 0) as job:
        pass
    with pytest.raises(ZeroDivisionError):
        job.result()


def test_an_error_in_the_block_stops_the_job():
    before = threading.active_count()
    with pytest.raises(KeyError), meanwhile(for_ever):
        raise KeyError
    assert threading.active_count() == before


def test_ctrl_c_stops_a_job_that_is_waited_for(request):
    # A shell starts a job in the background with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    def interrupted():
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for_ever()

    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt), meanwhile(interrupted):
        pass
    assert threading.active_count() == before
