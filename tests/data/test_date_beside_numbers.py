import pytest
from support import IV, typical

from nlmeval.base.errors import InputError


def test_decimal_hours_beside_a_changing_date_are_ambiguous():
    with pytest.raises(InputError, match=r"(?s)data.csv:3.*time of day or elapsed.*ignore: DATE"):
        typical(IV, "DATE,TIME,AMT 2024-01-01,8,100 2024-01-02,10.5,.")


def test_elapsed_time_beside_a_date_is_read_as_it_stands():
    assert typical(IV, "DATE,TIME,AMT 2024-01-01,0,100 2024-01-02,12,.") == pytest.approx([1.505971])
