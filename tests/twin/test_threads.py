"""A caller's threads change no result, and are left as they were found."""

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import twin
from twin.threads import one_thread


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_blas_has_one_thread_inside_and_the_callers_afterwards():
    with threadpool_limits(2):
        with one_thread():
            assert threads() == {1}
        assert threads() == {2}


def test_a_rendered_and_imaged_scan_has_the_same_bits_with_more_threads():
    keys = {"sequence": {"kind": "flair-7t", "matrix": [16, 24, 20]}, "image": {"lesions": 0}}
    alone = twin.run(keys)
    with threadpool_limits(2):
        shared = twin.run(keys)
    assert shared.summary == alone.summary
    assert np.array_equal(shared.image.image, alone.image.image)
