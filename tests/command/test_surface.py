"""What has been released stays as it is, and all that is public is on record."""

import re

import pytest
import surface
from harness import SOURCE_ROOT
from surface_parts import PARTS

RECORD = surface.read_record()


@pytest.fixture(scope="module")
def features_off():
    return surface.list_features_off()


@pytest.mark.parametrize("part", PARTS)
def test_part_is_as_recorded(part, features_off):
    if part == "api" and "introspection" in features_off:
        pytest.skip("built without introspection")
    gone, new = surface.compare(part, RECORD, features_off)
    assert not gone, "\n".join(["These were released, and have gone or changed:", *gone])
    assert not new, "\n".join(["Run tests/command/surface.py, if these are to be public:", *new])


@pytest.mark.parametrize("feature", surface.FEATURES)
def test_items_of_a_feature_were_compared(feature, features_off):
    items = [item for item in RECORD if re.search(surface.FEATURES[feature][1], item)]
    assert items
    if feature in features_off:
        pytest.skip(f"built without {feature}, which {len(items)} items need")


def test_every_item_belongs_to_a_part():
    assert {item.split()[0] for item in RECORD} == set(PARTS)


def test_man_page_has_every_option_and_variable():
    page = (SOURCE_ROOT / "tools/tidlinfer.1").read_text().replace("\\-", "-")
    record = "\n".join(RECORD)
    names = re.findall(
        r"^(?:command (?:\w+ )?(?=--)|variable (?=TIDLINFER|HF))([\w-]+)", record, re.M
    )
    assert "--threshold" in names and "HF_ENDPOINT" in names
    assert not [name for name in names if not re.search(rf"{name}(?![\w-])", page)]
