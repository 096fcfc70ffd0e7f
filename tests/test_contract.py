"""Every registered learner keeps the contract."""

import pytest

from bayescl.core.registry import METHODS, get_method
from bayescl.testing import CHECKS, check_learner


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", list(METHODS))
def test_contract(name, check):
    method = get_method(name)
    if check in method._exemptions:
        pytest.skip(method._exemptions[check])
    check_learner(method, [check])


@pytest.mark.parametrize("name", list(METHODS))
def test_contract_with_the_other_kind_of_head(name):
    method = get_method(name)
    learner = method(**method._tiny_settings)
    if not hasattr(learner, "multi_head"):
        pytest.skip("It has one kind of head.")
    learner.set_params(multi_head=not learner.multi_head)
    check_learner(learner, set(CHECKS) - {"resumption", "containers", "bad_input"})
