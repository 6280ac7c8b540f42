"""A seeded draw from PyTorch's operator samples. `make test-operator-samples` runs them all."""

import os
import random

import pytest
import torch

from eligible import is_eligible
from operator_samples import OPERATORS, TYPES, Case, judge, shuffled_samples

SEED = int(os.environ.get("OPERATOR_SEED", "0"))
DRAWS = 30  # of operators, for each type


def first_usual_case(op, dtype):
    cases = (Case(op, dtype, *sample) for sample in shuffled_samples(op, dtype, SEED))
    return next(filter(Case.has_usual_results, cases), None)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_no_sample_is_wrong(dtype):
    operators = [op for op in OPERATORS.values() if op.supports_dtype(dtype, "cpu")]
    drawn = random.Random(f"{SEED} {dtype}").sample(operators, DRAWS)
    cases = [case for op in drawn if (case := first_usual_case(op, dtype))]
    judge(cases)
    wrong = [f"{c.name}: {c.summary}\n{c.reason}" for c in cases if c.verdict == "wrong"]
    assert not wrong, "\n".join(wrong)
    eligible = [case.verdict for case in cases if is_eligible(case.op.full_name)]
    assert eligible.count("right") >= 0.8 * len(eligible)  # of so few, more than 10% may be refused


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "dtype", "verdict"),
    [
        ("logit", torch.float16, "right"),
        ("logit", torch.bfloat16, "right"),
        ("linspace.tensor_overload", torch.int64, "refused"),
        ("linspace.tensor_overload", torch.float16, "right"),
        ("nn.functional.multilabel_margin_loss", torch.float32, "right"),
        ("nn.functional.multi_margin_loss", torch.float32, "right"),
        ("logspace.tensor_overload", torch.bfloat16, "refused"),
    ],
)
def test_operators_whose_restatement_differs_from_their_kernel(name, dtype, verdict):
    op = OPERATORS[name]
    cases = [Case(op, dtype, *sample) for sample in shuffled_samples(op, dtype, 0)[:6]]
    judge(cases)
    verdicts = {case.verdict for case in cases}
    assert verdict in verdicts
    assert "wrong" not in verdicts
