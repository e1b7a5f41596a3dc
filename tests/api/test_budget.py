import pytest
from pydantic import ValidationError

from tests.api.budgets import BAD, GOOD, selecting
from warmline.api.budget import BudgetSpec


@pytest.mark.parametrize("case", BAD)
def test_a_bad_budget_is_refused_by_field(case):
    spec, field = BAD[case]
    with pytest.raises(ValidationError, match=field):
        BudgetSpec.model_validate(spec)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (GOOD["all"], [True, True, True, False]),
        (GOOD["labels"], [True, False, False, False]),
        (selecting("In", values=["gold"]), [True, False, False, False]),
        (selecting("NotIn", values=["gold"]), [False, True, True, False]),
        (selecting("Exists"), [True, True, False, False]),
        (selecting("DoesNotExist"), [False, False, True, False]),
    ],
)
def test_selectors_mean_what_they_do_in_kubernetes(spec, expected):
    namespaces = ({"tier": "gold", "example.com/tier": "gold"}, {"tier": "tin"}, {}, None)
    assert [BudgetSpec.model_validate(spec).tenant_of("ml", labels) is not None for labels in namespaces] == expected
