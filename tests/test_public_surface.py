"""Commands, flags, JSON keys, the protocol, metrics, chart values, rule names and the client keep working."""

import pytest

import public_surface


@pytest.fixture(scope="module")
def surface():
    return public_surface.surface()


def test_nothing_public_is_removed_or_changed(surface):
    broken = sorted(public_surface.pinned() - surface)
    assert not broken, "\n".join(
        [
            "Users' scripts, queries and clients were promised these. Keep them, and add the new form beside them:",
            *broken,
        ]
    )


def test_whatever_is_public_is_pinned(surface):
    new = sorted(surface - public_surface.pinned())
    assert not new, "\n".join(["These become promises. If you mean to keep them for good, run `make surface`:", *new])


def test_the_keys_of_every_command_that_prints_json_are_listed(surface):
    with_json = {line.split()[1] for line in surface if line.endswith(" --output json")}
    with_json = {each for each in with_json if "/" not in each}  # tests/fleet asks the plugin, which needs a cluster
    assert with_json == {line.split()[1] for line in surface if line.startswith("json ")}
