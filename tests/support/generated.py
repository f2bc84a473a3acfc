"""Settings and strategies for Hypothesis."""

from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from support.stress import SEED, size

ODD_TEXT = st.one_of(
    st.text(max_size=12),
    st.sampled_from(
        ["null", "~", "no", "1e3", "a: b", "#", "- a", "*a", "$(id)", "'\"\\", "\u00a0", "\ufffd"]
    ),
)


def for_all(short, full, *strategies):
    """Run a test on generated arguments: `short` examples in CI, and `full` in `make stress`."""
    limits = settings(
        max_examples=size(short, full),
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(SEED)(limits(given(*strategies)(test)))


def block(required=None, **optional):
    """Return a strategy for mappings with the required keys and any of the optional ones."""
    return st.fixed_dictionaries(required or {}, optional=optional)
