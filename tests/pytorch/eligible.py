"""Which of op_db's operators count toward coverage, and how many of those are right."""

import collections
import re
from collections.abc import Iterable, Mapping

# Each pattern must match an operator's whole name.
LEFT_OUT = {
    "dense solvers": r"(linalg\.)?(cholesky|lu|svd|qr|eig|inv|ldl|solve|pinv|matrix_rank).*"
    r"|linalg\.(cond|det|slogdet|lstsq.*|householder_product|tensorinv|tensorsolve)"
    r"|geqrf|logdet|ormqr|pca_lowrank|triangular_solve|norm\.nuc",
    "FFTs": r"fft\..*|i?stft",
    "special functions": r"special\..*|(digamma|lgamma|mvlgamma|polygamma|igamma|i0|erfinv).*",
    "sparse tensors": r"sparse\..*|to_sparse",
    "random draws": r"rand(n|int)?(_like)?|bernoulli|cauchy|exponential|geometric|log_normal"
    r"|multinomial|normal.*|uniform"
    r"|nn\.functional\.(dropout.*|alpha_dropout|.*with_train|rrelu|fractional_max_pool.d)",
    "sizes that depend on data": r"nonzero|argwhere|masked_select|unique.*|bincount",
}


def is_eligible(operator: str) -> bool:
    return not any(re.fullmatch(pattern, operator) for pattern in LEFT_OUT.values())


def verdicts_by_operator(verdicts: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """An operator is right only if none of its samples is refused or wrong."""
    found = collections.defaultdict(set)
    for verdict in verdicts:
        found[verdict["name"].split()[0]].add(verdict["verdict"])
    order = ("wrong", "refused", "right", "skipped")
    return {name: min(kinds, key=order.index) for name, kinds in found.items()}


def summary(verdicts: Iterable[Mapping[str, str]]) -> str:
    judged = {
        name: verdict
        for name, verdict in verdicts_by_operator(verdicts).items()
        if is_eligible(name) and verdict != "skipped"
    }
    counts = collections.Counter(judged.values())
    refused = sorted(name for name, verdict in judged.items() if verdict == "refused")
    return (
        f"of {len(judged)} eligible operators, {counts['right']} are right on every sample "
        f"({counts['right'] / max(len(judged), 1):.1%}) and {counts['wrong']} wrong on some\n"
        f"refused for some: {' '.join(refused) or 'none'}"
    )
