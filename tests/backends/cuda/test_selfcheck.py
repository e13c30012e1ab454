"""A fault in the very kernel that a job needs is found before the job runs."""

import numpy as np
import pytest
from backend_cases import FAMILY, make_case

from softmeans.backends import BackendUnavailable, cuda, dispatch
from softmeans.values import Block

SHAPE = 70, 3, 4


@pytest.mark.parametrize(
    ("right", "wrong", "dtype", "m", "model"),
    [
        ("{ return 1 / x; }", "{ return 2 / x; }", "f8", 2, {}),
        ("(-1 - job.exponent)", "(-job.exponent)", "f4", 1.3, {}),
        ("Real(c == winner)}", "Real(c != winner)}", "f4", 1, {}),
        ("sum + fabs(gap)", "sum + gap", "f4", 2, {"metric": "manhattan"}),
        ("shrink * rsqrt(sum)", "shrink", "f4", 2, {"metric": "cosine"}),
        ("x - present * v", "x - v", "f4", 2, {"missing": True}),
        ("a.raised * t * t", "a.raised * t", "f4", 2, {"rule": "damped"}),
        ("t.plain * t.lesser", "t.plain", "f4", 2, {"rule": "possibilistic"}),
        ("affinity(job.noise, NO_CENTER).plain", "0", "f4", 2, {"noise": 9.0}),
        ("WIDTH + b] += sums", "WIDTH + b] -= sums", "f8", 2, {"metric": "mahalanobis"}),
        ("reciprocal(count - 1)", "reciprocal(count)", "f4", 2, FAMILY["correlation"]),
        ("(nearest - value) * rate", "(nearest - value)", "f4", 2, FAMILY["entropy"]),
        ("count != before)", "false)", "f4", 2, FAMILY["polynomial"]),
        ("+= model.offsets[c]", "-= model.offsets[c]", "f8", 2, FAMILY["gath-geva"]),
    ],
)
def test_a_fault_stops_only_the_jobs_that_would_meet_it(emulate, right, wrong, dtype, m, model):
    emulate().rewrite = lambda code: code.replace(right, wrong) if wanted in code else code
    wanted = "using Real = double" if dtype == "f8" else ""
    backend = cuda.CudaBackend(cuda.open_device())
    for _ in range(2):
        with pytest.raises(BackendUnavailable, match="disagree with the CPU"):
            backend.sweep(*make_case(SHAPE, dtype, m, **model))
    assert backend.sweep(*make_case(SHAPE, "f4", 2)).objective > 0


def test_each_output_is_checked(emulate):
    emulate().rewrite = lambda code: code.replace("value = sqrt(value)", "value = value")
    backend, case = cuda.CudaBackend(cuda.open_device()), make_case(SHAPE, "f4", 2)
    backend.assign(*case, "memberships")
    with pytest.raises(BackendUnavailable, match="in their distances"):
        backend.assign(*case, "distances")


def test_each_type_of_input_is_checked(emulate):
    emulate().rewrite = lambda code: code.replace("half_to_float(bits)", "bits")
    block, state = make_case(SHAPE, "f4", 2)
    with pytest.raises(BackendUnavailable, match="disagree"):
        cuda.CudaBackend(cuda.open_device()).sweep(Block(block.rows.astype(np.float16)), state)


@pytest.mark.parametrize(
    ("right", "wrong", "reason"),
    [
        ("ratio * ratio}", "not_a_number()}", "disagree"),
        ("struct Job {", "struct Job", "do not run"),
    ],
)
def test_info_says_what_is_wrong(emulate, right, wrong, reason):
    emulate().rewrite = lambda code: code.replace(right, wrong)
    assert reason in dispatch.describe_backends()["cuda"]["reason"]


def test_a_kernel_is_checked_once_and_costs_no_other_build(emulate):
    cupy, case = emulate(), make_case(SHAPE, "f4", 2)
    for downloads in 2, 1:
        cupy.counts.clear()
        cuda.CudaBackend(cuda.open_device()).sweep(*case)
        assert cupy.counts["download"] == downloads
        assert cupy.counts["compile"] == downloads - 1
