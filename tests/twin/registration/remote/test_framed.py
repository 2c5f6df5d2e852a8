import io
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twin.acquisition.navigator import Volume
from twin.registration.remote import framed
from twin.registration.remote.session import Reply, Status
from twin.registration.remote.wire import LinkFault

LIMIT = 4096
VOLUME = Volume(np.arange(60, dtype=np.float32).reshape(3, 4, 5), np.diag([2.0, 3, 4, 1]))
REQUEST = framed.Frame(framed.Type.NAVIGATOR, 7, VOLUME).encoded()
REPLY = framed.encoded_reply(7, Reply(Status.NO_POSE, text="poor fit"))


def parsed(parser, content):
    """What the parser makes of these bytes. It may ask for little, and only a few times."""
    stream, asked = io.BytesIO(content), []

    def read(count):
        asked.append(count)
        assert len(asked) <= 3
        assert sum(asked) <= 16 + LIMIT
        if len(piece := stream.read(count)) < count:
            raise LinkFault("cut short")
        return bytearray(piece)

    try:
        return parser(read)
    except LinkFault:
        return None


def request_of(content):
    return parsed(lambda read: framed.read_request(read, LIMIT), content)


def damaged(content):
    """Anything at all, or a good frame with some fields overwritten, and perhaps cut short."""
    odd_floats = st.floats().map(lambda value: struct.pack("<d", value))
    words = st.integers(0, 2**32 - 1).map(lambda value: struct.pack("<I", value))
    edits = st.tuples(st.integers(0, 31), st.binary(min_size=1, max_size=4) | words | odd_floats)

    def apply(changes, length):
        edited = bytearray(content)
        for word, piece in changes:
            edited[4 * word : 4 * word + len(piece)] = piece
        return bytes(edited[:length])

    lengths = st.none() | st.integers(0, len(content))
    return st.binary(max_size=200) | st.builds(apply, st.lists(edits, max_size=3), lengths)


@settings(max_examples=200)
@given(damaged(REQUEST))
def test_any_bytes_are_a_sound_request_or_a_fault(content):
    if request := request_of(content):
        assert np.isfinite(np.linalg.inv(request.volume.affine)).all()
        assert content[:124] == request.encoded()[:124]


@settings(max_examples=200)
@given(damaged(REPLY))
def test_any_bytes_are_a_reply_or_a_fault(content):
    if numbered := parsed(framed.read_reply, content):
        _, reply = numbered
        assert reply.text.isprintable()
        assert len(reply.text) <= 1000


@settings(max_examples=200)
@given(st.tuples(*[st.integers(0, 12) | st.integers(0, 2**32 - 1)] * 3))
def test_no_matrix_allocates_past_the_limit(matrix):
    length = (108 + 4 * matrix[0] * matrix[1] * matrix[2]) % 2**32
    content = REQUEST[:12] + struct.pack("<4I", length, *matrix) + REQUEST[28:124] + bytes(LIMIT)
    tracemalloc.start()
    request = request_of(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (request is not None) == (0 < matrix[0] * matrix[1] * matrix[2] <= (LIMIT - 108) / 4)
    assert peak < 200_000


def test_a_request_comes_back_as_it_was_sent():
    request = request_of(REQUEST)
    assert (request.type, request.number) == (2, 7)
    assert np.array_equal(request.volume.data, VOLUME.data)
    assert np.array_equal(request.volume.affine, VOLUME.affine)


@pytest.mark.parametrize("voxel_mm", [0, 0.005, np.nan, 1e300])
def test_voxels_that_are_not_in_millimetres_are_refused(voxel_mm):
    volume = Volume(VOLUME.data, np.diag([voxel_mm, 3, 4, 1]))
    assert request_of(framed.Frame(framed.Type.REFERENCE, 1, volume).encoded()) is None
